"""Defines what a feature group is, and the arithmetic that several share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from nextrank.features.encoding import Encoded
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Bools, Floats, Ints
from nextrank.numeric.compiled import kernel, leaf
from nextrank.schema.sequences import Events
from nextrank.text.terms import Terms

SUMMARIES = ("last", "previous", "short", "long", "mean", "max")
FILTER_MASK = 2**14 - 1


class Signal(NamedTuple):
    """A signal names features NAME.PART, which `explain` reports together if it has a `meaning`.

    Where a candidate has nothing of the kind, all of them are zero.
    """

    name: str
    parts: tuple[str, ...]
    meaning: str | None = None


@dataclass(frozen=True)
class Past:
    """A group is fitted on this data. Every moment that it is then asked about comes later."""

    layout: Layout
    events: Events  # without returns and dislikes
    items: int  # the rows that can have events
    embeddings: Floats  # of the whole catalog
    terms: Terms
    attributes: Encoded
    examples: Encoded  # a sample of the attributes that candidates have
    contexts: Encoded  # a sample of contexts
    sasrec: SASRecModel
    target_types: Bools | None = None  # by type, with a last entry for NO_TYPE; None: all are
    audiences: Ints | None = None  # for each user of `events`, as `audiences_of` gives them

    @cached_property
    def is_target(self) -> Bools:
        types = self.events.types
        return (
            np.ones(len(types), np.bool_) if self.target_types is None else self.target_types[types]
        )

    @cached_property
    def counts(self) -> Ints:
        """Return each item's number of events, with a last row for UNKNOWN."""
        return np.bincount(self.events.items, minlength=self.items + 1)


class Group(Protocol):
    """A group is a NamedTuple. The bundle stores its arrays as tables, its numbers as windows."""

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        """Return the signals in the order of `out`'s rows. A group with none does not run."""

    @classmethod
    def fit(cls, past: Past) -> "Group": ...

    def compute(self, lineup: Lineup, out: Floats) -> None:
        """Fill `out`, which is [features, candidates] and starts as zeros. numba compiles this."""

    def _asdict(self) -> dict[str, Any]: ...


@leaf
def summarise(weights: Floats, similarities: Floats, out: Floats) -> None:
    """Reduce [compared history items, candidates] similarities to the SUMMARIES in `out`."""
    for item in range(len(similarities)):
        values, peaks = similarities[item], out[len(weights)]
        for summary in range(len(weights)):
            weight, sums = weights[summary, item], out[summary]
            for c in range(len(values) if weight else 0):
                sums[c] += weight * values[c]
        for c in range(len(values)):
            peaks[c] = max(peaks[c], values[c]) if item else values[c]


@leaf
def fill(row: Floats, value: float) -> None:
    for c in range(len(row)):
        row[c] = value


@kernel
def filter_of(keys: Ints) -> Bools:
    """Return a table that is False at `key & FILTER_MASK` for nearly every key but these."""
    may_match = np.zeros(FILTER_MASK + 1, np.bool_)
    for key in keys:
        may_match[key & FILTER_MASK] = True
    return may_match


@kernel
def log_minutes(seconds: float) -> float:
    return math.log(np.float32(1 + max(seconds, 0.0) / 60))


@kernel
def signed_log(value: float) -> float:
    return math.copysign(math.log1p(abs(value)), value)


def quantiles(numbers: Floats, count: int = 33) -> Floats:
    """Return each attribute's quantiles, as [attributes, count] knots for `quantile_rank`."""
    knots = np.zeros((numbers.shape[1], count), np.float32)
    for row, values in zip(knots, numbers.T, strict=True):
        if len(present := values[~np.isnan(values)]):
            row[:] = np.quantile(present, np.linspace(0, 1, count))
    return knots


@leaf
def quantile_rank(knots: Floats, value: float) -> float:
    """Return the value's interpolated rank among the knots, from -0.5 to 0.5."""
    below = through = 0
    for at in range(len(knots)):
        below += knots[at] < value
        through += knots[at] <= value
    place = (below + through) / 2
    if 0 < below == through < len(knots):
        place += (value - knots[below - 1]) / (knots[below] - knots[below - 1]) - 0.5
    return place / len(knots) - 0.5
