"""Turns a moment into a lineup. Training and serving both reach the features only this way."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from nextrank.features import encoding
from nextrank.features.audiences import audiences_of
from nextrank.features.encoding import Encoded
from nextrank.features.group import FILTER_MASK, filter_of
from nextrank.features.layout import Layout
from nextrank.features.lineup import UNKNOWN, Counters, History, Lineup, NegativeEvents, QueryInputs
from nextrank.numeric.arrays import Arrays, Bools, Floats, Ints, Times
from nextrank.numeric.compiled import compiled_brief
from nextrank.numeric.vectors import Rows
from nextrank.schema.activity import Activity
from nextrank.schema.choices import unknown_key
from nextrank.schema.columns import QUANTITY, Amounts, Items, moved
from nextrank.schema.event_types import NEGATIVE_KINDS
from nextrank.schema.items import NO_ROW, ItemText
from nextrank.schema.moment import Matched, Moment
from nextrank.schema.sequences import NO_TYPE
from nextrank.text.queries import followed
from nextrank.text.recency import recency_weights

# This maps the bundle's rows, and other texts by place, to the embeddings and the terms.
TextRows = Callable[[Ints, dict[int, ItemText]], tuple[Rows, Rows]]
NO_TYPES, NO_AMOUNTS = np.empty(0, np.int64), np.empty((0, 2), np.float32)
NO_NEGATIVES = NegativeEvents(NO_TYPES, np.empty(0), NO_TYPES, NO_TYPES, np.empty(0, np.float32))
_NO_ROWS, _NO_VALUES = np.zeros((0, 0), np.float32), np.zeros(0, np.float32)
NO_QUERY = QueryInputs(_NO_ROWS, _NO_VALUES, _NO_ROWS, _NO_VALUES)
FIRST_NEGATIVE = NO_TYPE - 1  # the type numbers of NEGATIVE_KINDS go down from this


class Assembler:
    def __init__(self, layout: Layout, tables: Arrays) -> None:
        """`tables` must have a row for each of the bundle's items, and then a blank one."""
        self.layout, has_events = layout, tables["has_events"]
        self._stored = Encoded(tables["numbers"], tables["labels"])
        self._trained_rows = np.where(has_events, np.arange(len(has_events)), UNKNOWN)
        self._types = {name: place for place, name in enumerate(layout.event_types)}
        targets = layout.target_types or layout.event_types
        self._is_target = np.array([*(name in targets for name in layout.event_types), True])
        bought = (name in layout.purchase_types for name in layout.event_types)
        self._is_purchase = np.array([*bought, True])
        self._types |= {
            name: FIRST_NEGATIVE - NEGATIVE_KINDS.index(kind)
            for name, kind in layout.negative_types.items()
        }
        self._no_audiences = audiences_of(layout.user_attributes, {})
        self._reads_attributes = bool(layout.attributes.names)
        self._no_attributes = lru_cache(1024)(partial(encoding.blank, layout.attributes))
        self._no_context = encoding.blank(layout.context, 1)

    def lineup(self, moment: Moment, activity: Activity, text_rows: TextRows) -> Lineup:
        if cart := moment.cart:
            moment = moment.with_cart_as_history()
        layout, history, candidates = self.layout, moment.history, moment.candidates
        counted = activity.as_of(moment.time)
        keys, past_keys, context = _keys(candidates), _keys(history), moment.context
        # Sort the candidates, as a matrix product rounds a row by its position in the order sent.
        places = keys.argsort()
        times = moment.history_times.astype(np.float64)  # a read-only one would compile anew
        if math.isnan(moment.time):  # an event's age is then unknown
            times[:] = np.nan
        types = self._type_numbers(moment.history_types) if moment.history_types else NO_TYPES
        keys, amounts, negatives = keys[places], moment.history_amounts, NO_NEGATIVES
        start = max(len(past_keys) - layout.longest_history, 0)
        order = np.arange(start, len(past_keys))
        if layout.negative_types and len(types) and types.min() <= FIRST_NEGATIVE:
            is_negative = types[start:] <= FIRST_NEGATIVE
            negatives = _negatives(order[is_negative], past_keys, times, types, amounts, keys)
            order = order[~is_negative]
        order = self._shuffled_in_baskets(order, moment.history_times, past_keys)
        columns = history.rows, past_keys, times, types
        past = _events(
            order, *columns, keys, self._trained_rows, self._is_target, self._is_purchase
        )
        reads_amounts = amounts is not None and (layout.reads_amounts or layout.learned_negatives)
        sizes = amounts[order].astype(np.float32) if reads_amounts else NO_AMOUNTS  # type: ignore[index]
        knows_user = context and layout.user_attributes
        recent, rows = order[-layout.text_window :], candidates.rows[places]
        texts = moved(history.own_texts, recent.tolist()) if history.own_texts else {}
        if candidates.own_texts:
            texts |= moved(candidates.own_texts, places.tolist(), len(recent))
        return Lineup(
            float(moment.time),
            History(order, *past, sizes, self._attributes(history, order)),
            negatives,
            self._trained_rows[rows],
            places,
            self._attributes(candidates, places),
            encoding.of_records(layout.context, [context]) if context else self._no_context,
            audiences_of(layout.user_attributes, context) if knows_user else self._no_audiences,
            _counters(activity.rows(candidates)[places], counted),
            np.sort(self._trained_rows[cart.rows]) if cart else NO_TYPES,
            _query(moment.query, places, keys, counted) if moment.query else NO_QUERY,
            len(recent),
            *text_rows(np.concatenate((history.rows[recent], rows)), texts),
            *comparison(layout, len(recent)),
        )

    def _shuffled_in_baskets(self, places: Ints, times: Times, keys: Ints) -> Ints:
        """Return these events' places in the order sent, but shuffled within each basket."""
        if self.layout.reads_times and not self.layout.ordered_ties:
            if len(places) < len(times):
                times, keys = times[places], keys[places]
            opens = times[1:] != times[:-1]
            if not opens.all():
                baskets = np.append(0, opens.cumsum())
                salt = np.nan_to_num(times).astype(np.int64)
                shuffled = ((keys + salt) * 0x9E3779B1 >> 8) & 0xFFFFFFFF
                return places[np.argsort((baskets << 32) | shuffled, kind="stable")]
        return places

    def _attributes(self, items: Items, order: Ints) -> Encoded:
        if not self._reads_attributes:
            return self._no_attributes(len(order))
        numbers, labels = encoding.of_items(self._stored, self.layout.attributes, items)
        return Encoded(numbers[order], labels[order])

    def _type_numbers(self, types: Sequence[Any]) -> Ints:
        return np.fromiter(map(self._types.get, types, repeat(NO_TYPE)), np.int64, len(types))


def _counters(rows: Ints, activity: Activity) -> Counters:
    # Read the clocks first, so that each table is at least as new as they are.
    clocks = activity.events.clock, activity.shown.clock
    counters = activity.events, activity.targets, activity.shown
    tables = [each.table for each in (*counters, activity.purchases, activity.negatives)]
    return Counters._make((rows, activity.events.half_lives, *tables, *clocks))


def _query(query: Matched, places: Ints, candidates: Ints, activity: Activity) -> QueryInputs:
    """Return the query's inputs in the lineup's order. `candidates` are keys, and must ascend."""
    keys, counts, totals = followed(activity.choices, query.plain)
    found = candidates.searchsorted(keys).clip(max=len(candidates) - 1)
    chosen, is_match = np.zeros((len(counts), len(places)), np.float32), candidates[found] == keys
    chosen[:, found[is_match]] = counts[:, is_match]
    embedding = _NO_VALUES if query.embedding is None else query.embedding.copy()  # writable
    return QueryInputs(query.measures.take(places, axis=1), embedding, chosen, totals)


def _negatives(
    places: Ints, keys: Ints, times: Times, types: Ints, amounts: Amounts | None, candidates: Ints
) -> NegativeEvents:
    """Return the negative events at these places. `candidates` are keys, and must ascend."""
    found = candidates.searchsorted(keys[places])
    is_match = np.append(candidates, -1)[found] == keys[places]
    quantities = np.full(len(places), np.nan) if amounts is None else amounts[places, QUANTITY]
    kinds, matches = FIRST_NEGATIVE - types[places], np.where(is_match, found, -1)
    return NegativeEvents(places, times[places], kinds, matches, quantities.astype(np.float32))


def _keys(items: Items) -> Ints:
    """Return a key for each id: its row, or for an unknown id a hash above every row."""
    keys = items.rows
    if unknown := (keys == NO_ROW).nonzero()[0].tolist():
        keys = keys.copy()
        keys[unknown] = [unknown_key(items.ids[place]) for place in unknown]
    return keys


@compiled_brief
def _events(
    order: Ints,
    rows: Ints,
    keys: Ints,
    times: Times,
    types: Ints,
    candidate_keys: Ints,
    trained_rows: Ints,
    is_target: Bools,
    is_purchase: Bools,
) -> tuple[Ints, Times, Ints, Bools, Bools, Ints]:
    """Return the columns of `History`, in `order`. `candidate_keys` must ascend."""
    count = len(order)
    new_rows, new_times = np.empty(count, np.int64), np.empty(count)
    new_types, targets = np.empty(count, np.int64), np.empty(count, np.bool_)
    purchases = np.empty(count, np.bool_)
    matches, may_match = np.full(count, -1), filter_of(candidate_keys)
    for at in range(count):
        place = order[at]
        new_rows[at], new_times[at] = trained_rows[rows[place]], times[place]
        new_types[at] = types[place] if len(types) else NO_TYPE
        targets[at], key = is_target[new_types[at]], keys[place]
        purchases[at] = is_purchase[new_types[at]]
        if may_match[key & FILTER_MASK]:
            found = np.searchsorted(candidate_keys, key)
            if found < len(candidate_keys) and candidate_keys[found] == key:
                matches[at] = found
    return new_rows, new_times, new_types, targets, purchases, matches


def comparison(layout: Layout, window: int) -> tuple[int, Floats]:
    """Return how many history items are compared, and the weights that summarise them."""
    compared = min(window, layout.compared_items)
    return compared, _summary_weights(compared, tuple(layout.summary_decays))


@cache
def _summary_weights(size: int, decays: tuple[float, ...]) -> Floats:
    """Return weights for the last item, the one before it, and a mean for each decay."""
    if not size:
        return np.zeros((2 + len(decays), 0), np.float32)
    single = np.eye(size, dtype=np.float32)
    means = [recency_weights(size, decay) for decay in decays]
    return np.stack([single[-1], single[max(size - 2, 0)], *means])
