"""Finds which items share baskets or users, as a sparse table that grows with the catalog."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from nextrank.numeric.arrays import Floats, Ints, Times, highest

DENSE_ITEMS = 4000  # EASE inverts a matrix, so it covers only this many of the commonest
MOST_ENTRIES, FEWEST_KEPT = 10**7, 20
ITEMS_AT_ONCE = 2000
GROUPS_OF_DOUBT = 2.0


class Related(NamedTuple):
    """Keeps a row for each item, and a last, empty one."""

    offsets: Ints
    columns: NDArray[np.int32]
    weights: (
        Floats  # [entries, 2]: EASE's weight, and the share of the row's groups with the column
    )

    def votes(self, rows: Ints) -> tuple[Ints, Floats]:
        """Return these rows' entries, each with how much it speaks for its column."""
        starts, sizes = self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows]
        entries = np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)
        ease, shares = self.weights[entries].T
        return self.columns[entries].astype(np.int64), np.maximum(ease, 0) + shares / 20


NO_RELATED = Related(np.zeros(2, np.int64), np.zeros(0, np.int32), np.zeros((0, 2), np.float32))


def fit_related(
    groups: Ints, rows: Ints, weights: Times, items: int, penalty: float, most_kept: int
) -> Related:
    """Relate the items of each group. `weights` says how much each event still counts.

    EASE is Steck's linear model, "Embarrassingly Shallow Autoencoders for Sparse Data" (2019).
    """
    shape = int(groups.max(initial=0)) + 1, items
    held = sparse.csr_array((weights.astype(np.float32), (groups, rows)), shape=shape)
    held.data = np.sqrt(held.data.clip(max=1))
    by_item, counts = held.T.tocsr(), (held * held).sum(axis=0)
    dense = highest(np.where(counts > 0, counts, -np.inf).astype(np.float32), DENSE_ITEMS)
    ease, places = _ease(by_item[dense], penalty), np.full(items, -1)
    places[dense] = np.arange(len(dense))
    kept = min(max(MOST_ENTRIES // items, FEWEST_KEPT), most_kept)
    offsets = np.zeros(items + 2, np.int64)
    columns, values = np.empty(items * kept, np.int32), np.empty((items * kept, 2), np.float32)
    for start in range(0, items, ITEMS_AT_ONCE):
        block = by_item[start : start + ITEMS_AT_ONCE] @ held
        for row, (first, stop) in enumerate(
            zip(block.indptr, block.indptr[1:], strict=False), start
        ):
            others, together = block.indices[first:stop], block.data[first:stop]
            # Beyond the commonest items, counts are so low that EASE comes close to this.
            learned = together / (penalty + counts[row] + counts[others])
            if places[row] >= 0:
                learned = np.where(places[others] >= 0, ease[places[row], places[others]], learned)
            shares = together / (counts[row] + GROUPS_OF_DOUBT)
            best = highest(np.where(others == row, -np.inf, abs(learned) + shares / 50), kept)
            offsets[row + 1] = offsets[row] + len(best)
            span = slice(offsets[row], offsets[row + 1])
            columns[span], values[span, 0], values[span, 1] = (
                others[best],
                learned[best],
                shares[best],
            )
    end = offsets[-1] = offsets[-2]
    return Related(offsets, columns[:end], values[:end])


def _ease(by_item: sparse.csr_array, penalty: float) -> Floats:
    gram = (by_item @ by_item.T).toarray()
    gram[np.diag_indices(len(gram))] += penalty
    inverse: Floats = linalg.inv(gram, overwrite_a=True, check_finite=False) if len(gram) else gram
    return -inverse / inverse.diagonal()
