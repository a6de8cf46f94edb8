"""Holds one ranking's inputs as flat arrays, which is all that a feature group gets to see."""

from typing import NamedTuple

from nextrank.features.encoding import Encoded
from nextrank.numeric.arrays import Bools, Floats, Ints, Times
from nextrank.numeric.vectors import Rows
from nextrank.schema.activity import Table

UNKNOWN = -1  # the row of an item without training events; tables keep their last row for it


class History(NamedTuple):
    """Holds the events that `fusion` reads, oldest first, without the returns and dislikes."""

    places: Ints  # in the history as it was sent
    rows: Ints
    times: Times  # NaN where absent
    types: Ints  # places in `Layout.event_types`, or NO_TYPE
    is_target: Bools  # of a type that is worth predicting
    is_purchase: Bools
    matches: Ints  # which candidate each event's item is, or -1
    amounts: Floats  # [events, 2]: the quantity and the value. It has no rows if none is known
    attributes: Encoded


class NegativeEvents(NamedTuple):
    """Holds the returns and dislikes, as `History` holds the other events."""

    places: Ints
    times: Times
    kinds: Ints  # places in NEGATIVE_KINDS
    matches: Ints
    quantities: Floats


class Counters(NamedTuple):
    rows: Ints  # of each candidate; a row outside a table has no counts
    half_lives: Times
    events: Table
    targets: Table
    shown: Table
    purchases: Table
    negatives: Table
    events_until: float  # the time that counts decay up to, or 0 without any
    shown_until: float


class QueryInputs(NamedTuple):
    """Without a query, each of these is empty."""

    measures: Floats  # [text.queries.MEASURES, candidates]
    embedding: Floats
    chosen: Floats  # these two are as in `text.queries.Followed`, but by candidate
    totals: Floats


class Lineup(NamedTuple):
    """A lineup's candidates are distinct and sorted by bundle row, whatever order was sent."""

    now: float
    history: History
    negatives: NegativeEvents
    rows: Ints
    places: Ints  # each candidate's place in the retriever's order, from 0
    attributes: Encoded
    context: Encoded  # one row
    audiences: Ints  # as `audiences_of` gives them
    counters: Counters
    cart: Ints  # rows. The history ends with these items too
    query: QueryInputs
    window: int  # the text rows hold this many of the newest history items, then the candidates
    embeddings: Rows  # no columns where the bundle has no encoder
    terms: Rows
    compared: int  # each candidate is compared with this many of the newest history items
    summary_weights: Floats  # [summaries, compared]
