"""Counts which items people chose after each query. Training and live state both feed it."""

import zlib
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Arrays, Ints, Times

HALF_LIVES = np.array([7.0, 90.0]) * 86400
MOST_TRAINED, MOST_LIVE = 50_000, 20_000  # queries
MOST_ITEMS = 64  # for one query
PREFIX = "choices."


class Chosen(NamedTuple):
    keys: Ints  # of the items: a row of the bundle, or `unknown_key`
    counts: NDArray[np.float64]  # [items, HALF_LIVES], as of `clock`
    clock: float


NOTHING = Chosen(np.zeros(0, np.int64), np.zeros((0, len(HALF_LIVES))), 0.0)


class Choices:
    """Queries are in their plain form. One thread may add while others read."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self._arrays = {name: each for name, each in arrays.items() if name.startswith(PREFIX)}
        self.trained = _queries(self._arrays)  # the commonest first
        self._rows = {query: row for row, query in enumerate(self.trained)}
        self.origin: Choices | None = None  # the one that `with_live` copied
        self._live: dict[str, Chosen] = {}
        self.added: list[str] = []  # the live queries that training never saw
        self.changes = 0

    def of(self, query: str) -> Chosen:
        if (chosen := self._live.get(query)) is not None:
            return chosen
        row = self._rows.get(query)
        return NOTHING if row is None else _chosen(self._arrays, row)

    def add(self, query: str, key: int, time: float) -> None:
        is_new = query not in self._live
        if not query or (is_new and len(self._live) >= 2 * MOST_LIVE):  # until the next recount
            return
        keys, counts, earlier = self.of(query)
        clock = max(earlier, time)
        counts = counts * np.exp2((earlier - clock) / HALF_LIVES)
        weight = np.exp2((time - clock) / HALF_LIVES)
        if (is_same := keys == key).any():
            counts[is_same] += weight
        else:
            if len(keys) >= MOST_ITEMS:
                weakest = counts[:, -1].argmin()
                keys, counts = np.delete(keys, weakest), np.delete(counts, weakest, axis=0)
            keys, counts = np.append(keys, key), np.concatenate((counts, weight[None]))
        self._live[query] = Chosen(keys, counts, clock)
        if is_new and query not in self._rows:
            self.added.append(query)
        self.changes += 1

    def arrays(self) -> Arrays:
        """Return what training counted."""
        return self._arrays

    def live_arrays(self) -> Arrays:
        """Return the latest MOST_LIVE queries that live events have changed, in their order."""
        live = dict(self._live)
        latest = set(sorted(live, key=lambda query: (live[query].clock, query))[-MOST_LIVE:])
        kept = {query: chosen for query, chosen in live.items() if query in latest}
        keys, counts, clocks = zip(NOTHING, *kept.values(), strict=True)
        offsets = np.cumsum(list(map(len, keys)))
        columns = np.concatenate(keys), np.concatenate(counts), np.array(clocks[1:])
        return _packed(list(kept), offsets, *columns) if kept else {}

    def with_live(self, arrays: Mapping[str, Any]) -> "Choices":
        """Return what training counted, with what `live_arrays` gave on top."""
        later = copy(self)
        later.origin = self.origin or self
        later._live = {query: _chosen(arrays, row) for row, query in enumerate(_queries(arrays))}
        later.added, later.changes = [query for query in later._live if query not in self._rows], 0
        return later


def count_choices(queries: Sequence[str], codes: Ints, keys: Ints, times: Times) -> Arrays:
    """Count a whole log at once. `codes` are places in `queries`, and `keys` are rows."""
    sizes = np.bincount(codes, minlength=len(queries)) * np.array(list(map(bool, queries)))
    commonest = (-sizes).argsort(kind="stable")[: min(MOST_TRAINED, np.count_nonzero(sizes))]
    if not len(commonest):
        return {}
    ranks = np.full(len(queries), -1)
    ranks[commonest] = np.arange(len(commonest))
    is_kept = ranks[codes] >= 0
    rows, keys, times = ranks[codes[is_kept]], keys[is_kept], np.nan_to_num(times[is_kept])
    clocks = np.zeros(len(commonest))
    np.maximum.at(clocks, rows, times)
    pairs, places = np.unique(rows << 32 | keys, return_inverse=True)
    weights = np.exp2((times - clocks[rows]) / HALF_LIVES[:, None])
    counts = np.column_stack([np.bincount(places, each) for each in weights])
    order, rows = np.lexsort((-counts[:, -1], pairs >> 32)), pairs >> 32
    is_kept = np.arange(len(rows)) - rows.searchsorted(rows) < MOST_ITEMS
    offsets, order = rows[is_kept].searchsorted(np.arange(len(commonest) + 1)), order[is_kept]
    names = [queries[code] for code in commonest.tolist()]
    return _packed(names, offsets, pairs[order] & 2**32 - 1, counts[order], clocks)


def unknown_key(item_id: str) -> int:
    """Return a hash above every row, for an item that the bundle lacks."""
    name = item_id.encode()
    return 1 << 61 | zlib.crc32(name[::-1]) >> 4 << 32 | zlib.crc32(name)


def _packed(queries: Sequence[str], *columns: NDArray[Any]) -> Arrays:
    text = np.frombuffer("\n".join(queries).encode(), np.uint8)
    names = "queries", "offsets", "keys", "counts", "clocks"
    return {PREFIX + name: each for name, each in zip(names, (text, *columns), strict=True)}


def _queries(arrays: Mapping[str, Any]) -> list[str]:
    text = arrays.get(f"{PREFIX}queries")
    return [] if text is None else text.tobytes().decode().split("\n")


def _chosen(arrays: Mapping[str, Any], row: int) -> Chosen:
    span = slice(*arrays[f"{PREFIX}offsets"][row : row + 2].tolist())
    keys, counts = arrays[f"{PREFIX}keys"][span], arrays[f"{PREFIX}counts"][span]
    return Chosen(keys, counts, arrays[f"{PREFIX}clocks"].item(row))


NO_CHOICES = Choices({})
