"""Measures how often a candidate stood near the history's items in other users' events."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nextrank.features.group import SUMMARIES, Past, Signal, summarise
from nextrank.features.layout import Layout
from nextrank.features.lineup import UNKNOWN, Lineup
from nextrank.numeric.arrays import Arrays, Floats, Ints
from nextrank.numeric.compiled import kernel, leaf
from nextrank.schema.events import Events

Places = NDArray[np.uint64]  # unsigned, which spares each lookup a test for a negative index
WINDOW = 10
DECAY = 0.6
PAIRS_PER_BLOCK = 2**24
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
        found, met = np.empty(len(rows), np.uint64), np.empty(len(rows), np.uint64)
        for item in range(size):
            row = history[len(history) - size + item]
            if row == UNKNOWN:
                continue
            start, stop = self.offsets[row], self.offsets[row + 1]
            pairs = self.counts[start:stop]
            for c in met[: _search(self.columns[start:stop], rows, found, met)]:
                damping = self.damping[row] * self.damping[rows[c]]
                for kind in range(3):
                    counts[kind, item, c] = _from_half(int(pairs[found[c], kind])) * damping
        for kind in range(3):
            summarise(lineup.summary_weights, counts[kind], out[kind * len(SUMMARIES) :])
        for feature in range(len(out)):
            for c in range(len(rows)):
                out[feature, c] = math.sqrt(out[feature, c])  # counts have a long tail


@leaf
def _search(values: NDArray[np.int32], wanted: Ints, found: Places, met: Places) -> int:
    """Count the `wanted` that are among the ascending `values`, and list them in `met`.

    Their places go into `found`. All are searched in step, so no branch has to be guessed.
    """
    left, count = len(values), 0
    for c in range(len(wanted)):
        found[c] = 0
    while left > 1:
        half = np.uint64(left // 2)
        for c in range(len(wanted)):
            found[c] += half * np.uint64(values[found[c] + half] <= wanted[c])
        left -= left // 2
    for c in range(len(wanted) if left else 0):
        met[count] = c
        count += int(values[found[c]] == wanted[c])
    return count


@kernel
def _from_half(bits: int) -> float:
    """Decode the bits of a 16-bit float, which must be zero or a normal positive number."""
    return float((1024 | bits & 1023) << (bits >> 10)) / 2**25 if bits else 0.0


def count_neighbours(events: Events, items: int) -> Arrays:
    """Count pairs within WINDOW events. In one basket, items are together but neither follows."""
    # One complex number carries two sums through scipy: the decayed count and the plain one.
    forward = sparse.csr_array((items, items), dtype=np.complex64)
    positions, baskets = events.positions, events.baskets
    for distance in range(1, WINDOW + 1):
        later = np.flatnonzero(positions >= distance)
        earlier = later - distance
        pairs = events.items[earlier].astype(np.int32), events.items[later].astype(np.int32)
        weights = (baskets[earlier] != baskets[later]) * np.float32(DECAY ** (distance - 1)) + 1j
        forward += sparse.csr_array((weights, pairs), shape=forward.shape)
    backward = forward.T.tocsr()

    sizes, columns, counts = [], [], []
    cuts = np.searchsorted(forward.indptr, np.arange(0, forward.nnz, PAIRS_PER_BLOCK)[1:])
    for start, stop in zip([0, *cuts], [*cuts, items], strict=True):
        after, before = forward[start:stop], backward[start:stop]
        together = after.imag + before.imag
        # The 1 keeps a pair that only shared baskets, so that both sums have the same entries.
        ordered = after.real + 1j * before.real + (together > 0) * np.float32(1)
        sizes.append(np.diff(together.indptr))
        columns.append(together.indices.astype(np.int32))
        block = np.stack([ordered.data.real - 1, ordered.data.imag, together.data], axis=1)
        counts.append(block.clip(max=np.finfo(np.float16).max).astype(np.float16))
    return {
        "offsets": np.cumsum(np.concatenate([[0], *sizes]), dtype=np.int64),
        "columns": np.concatenate(columns),
        "counts": np.concatenate(counts),
    }
