"""One array row per item, computed from its text at most once."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from threading import Event, Lock
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from nextrank.errors import DeadlineError
from nextrank.schema.columns import Items
from nextrank.schema.items import ItemText

Rows = NDArray[Any]
CHUNK = 256


class TextTable:
    """Looks in the bundle's array, then the catalog file's rows, then a bounded cache."""

    def __init__(
        self,
        compute: Callable[[Sequence[ItemText]], Rows],
        stored: Rows | None,
        pinned: Iterable[ItemText],
        cache_size: int,
        count_lookups: Callable[[int, int], None],
    ) -> None:
        self._compute = compute
        self._stored = stored
        self._blank = np.zeros_like(compute([ItemText("item")])[0])
        self._pinned: dict[ItemText, Rows] = {}
        for chunk in _chunks(list(dict.fromkeys(pinned))):
            self._pinned.update(zip(chunk, compute(chunk), strict=True))
        self._cache: LRUCache[bytes, Rows] = LRUCache(cache_size)
        self._lock = Lock()
        self._count_lookups = count_lookups

    def rows(self, items: Items, use_cache: bool = True, abandoned: Event | None = None) -> Rows:
        """Items without text get zeros."""
        if self._stored is None:
            table = np.empty((len(items), *self._blank.shape), self._blank.dtype)
        else:
            table = self._stored.take(items.rows, axis=0)
        table[~items.has_text] = self._blank
        computed = items.computed.get(self, {})
        missing: dict[ItemText, list[int]] = {}
        for place, text in self._not_stored(items).items():
            if (row := self._pinned.get(text, computed.get(text))) is not None:
                table[place] = row
            else:
                missing.setdefault(text, []).append(place)
        for chunk in _chunks(list(missing)):
            if abandoned and abandoned.is_set():
                raise DeadlineError("The caller has left.")
            for text, row in zip(chunk, self._fetch(chunk, use_cache), strict=True):
                table[missing[text]] = row
        return table

    def _not_stored(self, items: Items) -> dict[int, ItemText]:
        if self._stored is not None:
            return items.own_texts
        return {place: items.text(place) for place in items.has_text.nonzero()[0].tolist()}

    def _fetch(self, texts: list[ItemText], use_cache: bool) -> Iterable[Rows]:
        if not use_cache or not self._cache.maxsize:
            return self._compute(texts)
        # Digests keep the cache's size independent of how long callers' texts are.
        keys = [hashlib.blake2b(repr(text).encode(), digest_size=16).digest() for text in texts]
        with self._lock:
            found = {key: self._cache[key] for key in keys if key in self._cache}
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}
        self._count_lookups(len(found), len(new))
        if new:
            computed = self._compute(list(new.values()))
            fresh = {key: row.copy() for key, row in zip(new, computed, strict=True)}
            with self._lock:
                self._cache.update(fresh)
            found |= fresh
        return [found[key] for key in keys]


def _chunks(texts: list[ItemText]) -> list[list[ItemText]]:
    """Small enough that backends take turns at a shared encoder, and can stop in between."""
    return [texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK)]
