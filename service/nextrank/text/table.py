"""One array row per item, computed from its text at most once."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from threading import Event, Lock
from typing import Any

import numpy as np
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
        # Keyed by a text's 64-bit hash, so that its size does not follow callers' texts. Live
        # items pass through it on every request, so it is one that is written in C.
        self._cache: OrderedDict[int, Rows] = OrderedDict()
        self._cache_size = cache_size
        self._lock = Lock()
        self._count_lookups = count_lookups

    def rows(self, items: Items, use_cache: bool = True, abandoned: Event | None = None) -> Rows:
        """Items without text get zeros."""
        if self._stored is None:
            table = np.empty((len(items), *self._blank.shape), self._blank.dtype)
        else:
            table = self._stored.take(items.rows, axis=0)
        if np.count_nonzero(items.has_text) < len(table):
            table[~items.has_text] = self._blank
        if texts := self._not_stored(items):
            rows = items.computed.get(self, {})
            if wanted := [text for text in dict.fromkeys(texts.values()) if text not in rows]:
                rows = rows | self.at_hand(wanted, use_cache)
            for chunk in _chunks([text for text in wanted if text not in rows]):
                if abandoned and abandoned.is_set():
                    raise DeadlineError("The caller has left.")
                rows |= self.computed(chunk, use_cache)
            table[list(texts)] = list(map(rows.__getitem__, texts.values()))
        return table

    def at_hand(self, texts: Sequence[ItemText], use_cache: bool) -> dict[ItemText, Rows]:
        """The rows that need no computing."""
        rows = {text: self._pinned[text] for text in texts if text in self._pinned}
        if use_cache and self._cache_size and len(rows) < len(texts):
            hits = self._cached([text for text in texts if text not in rows])
            self._count_lookups(len(hits), len(texts) - len(rows) - len(hits))
            rows |= hits
        return rows

    def computed(self, texts: Sequence[ItemText], use_cache: bool) -> dict[ItemText, Rows]:
        if not (use_cache and self._cache_size):
            return dict(zip(texts, self._compute(texts), strict=True))
        rows = self._cached(texts)  # requests that arrive together pay for the same text once
        if new := [text for text in texts if text not in rows]:
            rows |= {text: row.copy() for text, row in zip(new, self._compute(new), strict=True)}
            with self._lock:
                self._cache.update({hash(text): rows[text] for text in new})
                while len(self._cache) > self._cache_size:
                    self._cache.popitem(last=False)
        return rows

    def _cached(self, texts: Sequence[ItemText]) -> dict[ItemText, Rows]:
        rows = {}
        with self._lock:
            for text in texts:
                if (key := hash(text)) in self._cache:
                    self._cache.move_to_end(key)
                    rows[text] = self._cache[key]
        return rows

    def _not_stored(self, items: Items) -> dict[int, ItemText]:
        if self._stored is not None:
            return items.own_texts
        return {place: items.text(place) for place in items.has_text.nonzero()[0].tolist()}


def _chunks(texts: list[ItemText]) -> list[list[ItemText]]:
    """Small enough that backends take turns at a shared encoder, and can stop in between."""
    return [texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK)]
