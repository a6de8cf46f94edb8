"""Counts which items follow, precede and accompany each other, without a dense matrix."""

import numpy as np
from scipy import sparse

from nextrank.arrays import Arrays
from nextrank.schema.events import Sequences

WINDOW = 10
DECAY = 0.6
PAIRS_PER_BLOCK = 2**24


def count_neighbours(sequences: Sequences, items: int) -> Arrays:
    """A sparse row per item: each neighbour, and its `models.neighbours.KINDS` of counts."""
    # One complex number carries two sums through scipy: the decayed count and the plain one.
    forward = sparse.csr_array((items, items), dtype=np.complex64)
    positions = sequences.positions
    for distance in range(1, WINDOW + 1):
        later = np.flatnonzero(positions >= distance)
        pairs = (
            sequences.items[later - distance].astype(np.int32),
            sequences.items[later].astype(np.int32),
        )
        weights = np.full(len(later), DECAY ** (distance - 1) + 1j, np.complex64)
        forward += sparse.csr_array((weights, pairs), shape=forward.shape)
    backward = forward.T.tocsr()

    sizes, columns, counts = [], [], []
    cuts = np.searchsorted(forward.indptr, np.arange(0, forward.nnz, PAIRS_PER_BLOCK)[1:])
    for start, stop in zip([0, *cuts], [*cuts, items], strict=True):
        after, before = forward[start:stop], backward[start:stop]
        ordered, together = after.real + 1j * before.real, after.imag + before.imag
        sizes.append(np.diff(together.indptr))
        columns.append(together.indices.astype(np.int32))
        block = np.stack([ordered.data.real, ordered.data.imag, together.data], axis=1)
        counts.append(block.clip(max=np.finfo(np.float16).max).astype(np.float16))
    return {
        "offsets": np.cumsum(np.concatenate([[0], *sizes]), dtype=np.int64),
        # A spare entry at the end lets a search run past the last row.
        "columns": np.concatenate([*columns, np.zeros(1, np.int32)]),
        "counts": np.concatenate([*counts, np.zeros((1, 3), np.float16)]),
    }
