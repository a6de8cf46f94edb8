"""Measures how often a candidate stood near the history's items in other users' events."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nextrank.features.group import FILTER_MASK, SUMMARIES, Past, Signal, filter_of, summarise
from nextrank.features.layout import Layout
from nextrank.features.lineup import UNKNOWN, Lineup
from nextrank.numeric.arrays import Arrays, Bools, Floats, Ints
from nextrank.numeric.compiled import kernel, leaf
from nextrank.schema.sequences import Events

WINDOW = 10
DECAY = 0.6
LOOKS_A_SEARCH = 64  # a binary search takes about as long as this many looks at the filter
EVENTS_PER_BLOCK = 2**17
KINDS = {
    "follows": "Users often had it soon after this user's recent items.",
    "precedes": "Users often had it just before this user's recent items.",
    "together": "Users often had it together with this user's recent items.",
}


class Neighbours(NamedTuple):
    """Keeps a sparse row per item, with each neighbour and its counts of the three KINDS."""

    offsets: Ints
    columns: NDArray[np.int32]
    counts: NDArray[np.float16]
    damping: Floats

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        return [Signal(name, SUMMARIES, meaning) for name, meaning in KINDS.items()]

    @classmethod
    def fit(cls, past: Past) -> "Neighbours":
        events = past.events.in_order() if past.layout.ordered_ties else past.events
        damping = ((past.counts + 3) ** -0.5).astype(np.float32)
        return cls(**count_neighbours(events, past.items), damping=damping)

    def compute(self, lineup: Lineup, out: Floats) -> None:
        size, rows, history = lineup.compared, lineup.rows, lineup.history.rows
        counts = np.zeros((3, size, len(rows)), np.float32)
        found, met = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
        may_match = filter_of(rows)
        for item in range(size):
            row = history[len(history) - size + item]
            if row == UNKNOWN:
                continue
            start, stop = self.offsets[row], self.offsets[row + 1]
            pairs = self.counts[start:stop]
            for at in range(_merge(self.columns[start:stop], rows, may_match, found, met)):
                damping = self.damping[row] * self.damping[rows[met[at]]]
                for kind in range(3):
                    counts[kind, item, met[at]] = _from_half(int(pairs[found[at], kind])) * damping
        for kind in range(3):
            summarise(lineup.summary_weights, counts[kind], out[kind * len(SUMMARIES) :])
        for feature in range(len(out)):
            for c in range(len(rows)):
                out[feature, c] = math.sqrt(out[feature, c])  # counts have a long tail


@leaf
def _merge(values: NDArray[np.int32], rows: Ints, may_match: Bools, found: Ints, met: Ints) -> int:
    """Count what two ascending lists share, and put its places in them into `found` and `met`."""
    c = count = 0
    if len(values) > LOOKS_A_SEARCH * len(rows):  # as for a best seller of a large catalog
        for c in range(len(rows)):
            at = min(int(np.searchsorted(values, rows[c])), len(values) - 1)
            if values[at] == rows[c]:
                found[count], met[count], count = at, c, count + 1
        return count
    for at in range(len(values)):
        if may_match[values[at] & FILTER_MASK]:  # this rules out nearly all at one look
            while c < len(rows) - 1 and rows[c] < values[at]:  # an UNKNOWN row is passed over
                c += 1
            if rows[c] == values[at]:
                found[count], met[count], count = at, c, count + 1
    return count


@kernel
def _from_half(bits: int) -> float:
    """Decode the bits of a 16-bit float, which must be zero or a normal positive number."""
    return float((1024 | bits & 1023) << (bits >> 10)) / 2**25 if bits else 0.0


def count_neighbours(events: Events, items: int) -> Arrays:
    """Count pairs within WINDOW events. In one basket, items are together but neither follows.

    The table is a bundle's largest, so it is filled in place, a block of rows at a time.
    """
    earlier, later = (
        n.clip(max=WINDOW).astype(np.int8) for n in (events.positions, events.remaining)
    )
    most = min(2 * int(earlier.sum()), items**2)  # the part that stays unwritten takes no memory
    columns, counts = np.empty(most, np.int32), np.empty((most, 3), np.float16)
    offsets, baskets = np.zeros(items + 1, np.int64), events.baskets
    blocks = np.bincount(events.items, minlength=items).cumsum() // EVENTS_PER_BLOCK
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(blocks)) + 1, items]):
        places = np.flatnonzero((events.items >= start) & (events.items < stop))
        rows, shape = events.items[places] - start, (stop - start, items)
        after, before = (
            _pairs(events.items, baskets, places, rows, room[places], direction, shape)
            for room, direction in ((later, 1), (earlier, -1))
        )
        together = after.imag + before.imag
        # The 1 keeps a pair that only shared baskets, so that both sums have the same entries.
        ordered = after.real + 1j * before.real + (together > 0) * np.float32(1)
        offsets[start : stop + 1] = offsets[start] + together.indptr
        span = slice(offsets[start], offsets[stop])
        block = np.stack([ordered.data.real - 1, ordered.data.imag, together.data], axis=1)
        columns[span], counts[span] = together.indices, block.clip(max=np.finfo(np.float16).max)
    return {"offsets": offsets, "columns": columns[: offsets[-1]], "counts": counts[: offsets[-1]]}


def _pairs(
    items: Ints,
    baskets: Ints,
    places: Ints,
    rows: Ints,
    room: NDArray[np.int8],
    direction: int,
    shape: tuple[int, int],
) -> sparse.csr_array:
    """Count the neighbours on one side of the events at `places`, which have `room` that many."""
    # One complex number carries two sums through scipy: the decayed count and the plain one.
    sums = sparse.csr_array(shape, dtype=np.complex64)
    for distance in range(1, WINDOW + 1):
        own = places[has_room := room >= distance]
        other = own + direction * distance
        pairs = rows[has_room].astype(np.int32), items[other].astype(np.int32)
        weights = (baskets[own] != baskets[other]) * np.float32(DECAY ** (distance - 1)) + 1j
        sums += sparse.csr_array((weights, pairs), shape=shape)
    return sums
