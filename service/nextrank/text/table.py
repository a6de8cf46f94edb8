"""Keeps one array row per item, computed from its text at most once."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from threading import Event, Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextrank.errors import DeadlineError
from nextrank.numeric.arrays import Ints
from nextrank.numeric.compiled import read_only
from nextrank.numeric.vectors import Rows
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Computed, Items
from nextrank.schema.items import NO_ROW, ItemText
from nextrank.text.terms import blank_terms

Array = NDArray[Any]
CHUNK = 256
NO_EMBEDDINGS, NO_TERMS = read_only(np.empty((1, 0), np.float32)), read_only(blank_terms(1))


class TextTable:
    """Finds a text's row in the bundle's array, the catalog's own rows, or a bounded cache."""

    def __init__(
        self,
        compute: Callable[[Sequence[ItemText]], Array],
        stored: Array | None,
        pinned: Iterable[ItemText],
        cache_size: int,
        count_lookups: Callable[[int, int], None],
    ) -> None:
        self._compute = compute
        self._blank = read_only(np.zeros_like(compute([ItemText("item")])))
        self._has_stored = stored is not None
        self._stored = self._blank if stored is None else read_only(stored)
        self._pinned: dict[ItemText, Array] = {}
        for chunk in _chunks(list(dict.fromkeys(pinned))):
            self._pinned.update(zip(chunk, compute(chunk), strict=True))
        self._holders = Counter(self._pinned.keys())  # the file counts as one, and each live item
        self._live: dict[str, ItemText] = {}
        # The key is a text's 64-bit hash, so that long texts do not grow the cache. Inline items
        # pass through it on every request, so it is an OrderedDict, which is written in C.
        self._cache: OrderedDict[int, Array] = OrderedDict()
        self._cache_size = cache_size
        self._lock = Lock()
        self._count_lookups = count_lookups

    @property
    def stored(self) -> Array | None:
        """Return the rows of the bundle's items, if it has them."""
        return self._stored if self._has_stored else None

    def rows(self, items: Items, use_cache: bool = True, abandoned: Event | None = None) -> Array:
        """Return a copy of each item's row. Items without text get zeros."""
        return self.view(items, use_cache, abandoned).copied()

    def view(self, items: Items, use_cache: bool = True, abandoned: Event | None = None) -> Rows:
        rows, texts = items.rows, items.own_texts
        if not self._has_stored:
            rows = np.full(len(items), NO_ROW)
            texts = {place: items.text(place) for place in items.has_text.nonzero()[0].tolist()}
        return self.locate(rows, texts, items.computed, use_cache, abandoned)

    def locate(
        self,
        rows: Ints,
        texts: dict[int, ItemText],
        ready: Computed,
        use_cache: bool = True,
        abandoned: Event | None = None,
    ) -> Rows:
        """Return a view of the bundle's `rows`, with computed rows at the places in `texts`."""
        if not texts:
            return Rows(self._stored, self._blank, rows)
        found, numbers = ready.get(self, {}), dict(zip(dict.fromkeys(texts.values()), count()))
        if wanted := [text for text in numbers if text not in found]:
            found = found | self.at_hand(wanted, use_cache)
        for chunk in _chunks([text for text in wanted if text not in found]):
            if abandoned and abandoned.is_set():
                raise DeadlineError("The caller has left.")
            found |= self.computed(chunk, use_cache)
        others = np.array([*map(found.__getitem__, numbers), self._blank[0]])  # NO_ROW is last
        places = rows.copy()
        places[list(texts)] = [numbers[text] - len(others) for text in texts.values()]
        return Rows(self._stored, read_only(others), places)

    def keep(self, texts: Mapping[str, ItemText | None]) -> None:
        """Pin the rows of these live items' texts, in place of the ones that they had."""
        new = [text for text in dict.fromkeys(texts.values()) if text and text not in self._pinned]
        for chunk in _chunks(new):
            self._pinned.update(zip(chunk, self._compute(chunk), strict=True))
        self._holders.update(filter(None, texts.values()))
        for item_id, text in texts.items():
            if earlier := self._live.pop(item_id, None):
                self._holders[earlier] -= 1
                if not self._holders[earlier]:
                    del self._holders[earlier], self._pinned[earlier]
            if text:
                self._live[item_id] = text

    def keep_only(self, catalog: Catalog) -> None:
        """Let go of the live items' rows whose texts this catalog does not have."""
        self.keep(
            {key: None for key, text in self._live.items() if text != catalog.change(key).text}
        )

    def at_hand(self, texts: Sequence[ItemText], use_cache: bool) -> dict[ItemText, Array]:
        """Return the rows that are pinned or cached, and so need no computing."""
        rows = {text: row for text in texts if (row := self._pinned.get(text)) is not None}
        if use_cache and self._cache_size and len(rows) < len(texts):
            hits = self._cached([text for text in texts if text not in rows])
            self._count_lookups(len(hits), len(texts) - len(rows) - len(hits))
            rows |= hits
        return rows

    def computed(self, texts: Sequence[ItemText], use_cache: bool) -> dict[ItemText, Array]:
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

    def _cached(self, texts: Sequence[ItemText]) -> dict[ItemText, Array]:
        rows = {}
        with self._lock:
            for text in texts:
                if (key := hash(text)) in self._cache:
                    self._cache.move_to_end(key)
                    rows[text] = self._cache[key]
        return rows


def blank_rows(blank: Array, count: int) -> Rows:
    """Return `count` rows for a model that has no such table."""
    return Rows(blank, blank, np.zeros(count, np.int64))


def _chunks(texts: list[ItemText]) -> list[list[ItemText]]:
    """Split texts so that backends can take turns at a shared encoder, and stop in between."""
    return [texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK)]
