"""Keeps all that retrieval and rules compute from a catalog in step with its live changes.

One thread makes the changes. Requests read a `View`, which is replaced whole and never changed.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import NamedTuple

import numpy as np

from nextrank.backends.resources import Resources
from nextrank.backends.text_tables import query_matcher
from nextrank.numeric.arrays import Bools, Floats
from nextrank.numeric.compiled import read_only
from nextrank.numeric.vectors import Rows
from nextrank.retrieval.query import MatchingItems
from nextrank.retrieval.trends import Trends
from nextrank.retrieval.words import SharedWords
from nextrank.rules.index import CatalogIndex
from nextrank.rules.rulebook import Rulebook
from nextrank.schema.catalog import Catalog
from nextrank.schema.choices import unknown_key
from nextrank.schema.columns import Entries
from nextrank.text.queries import QueryMatcher
from nextrank.text.table import TextTable
from nextrank.text.terms import Terms, words

READ_AT_ONCE = 256  # a change with more new texts than this has them read in the background
TEXTS_A_STEP = 32
PUBLISH_EVERY_S = 1.0


class View(NamedTuple):
    items: CatalogIndex
    words: SharedWords
    matching: MatchingItems
    slots_by_key: dict[int, int]  # of the items that the bundle lacks. It only grows, in place
    trends: Trends
    past_trends: Trends  # the bundle's, for a request about an earlier time
    unread: Bools | None = None  # by slot: new items whose text is still waiting


class Indexer:
    """Is made before any live change, so that it can go back to the catalog that it began with."""

    def __init__(self, resources: Resources, rulebook: Rulebook, event_counts: Floats) -> None:
        self._resources, self._rulebook, self._event_counts = resources, rulebook, event_counts
        index = rulebook.index
        found = SharedWords(self.words_of(index.catalog, Entries(index.ids)))
        self._matcher = matcher = query_matcher(resources)
        matching = MatchingItems(matcher, _own_rows(matcher, index), found, event_counts)
        self._first = View(
            index, found, matching, _slots_by_key(index, index.added), *self._no_trends()
        )
        self.view = self._first
        self.trained_activity = resources.activity.as_trained()
        self._waiting: deque[str] = deque()
        self._read: list[str] = []  # their rows are in the tables, and not yet in the view
        self._published_at = 0.0

    def words_of(self, catalog: Catalog, entries: Entries) -> Terms:
        return words(self._rulebook.terms.rows(catalog.items(entries)))

    def follow(self, catalog: Catalog, ids: Sequence[str], anew: bool = False) -> None:
        """Serve a catalog in which these ids changed since the last, or `anew` since the first."""
        view = self.view
        if anew:
            first = self._first.items
            view = View(*self._first[:3], _slots_by_key(first, first.added), *self._no_trends())
            self._waiting, self._read = deque(), []
            for table in self._resources.loaded(TextTable):
                table.keep_only(catalog)
        before, index = view.items.catalog, view.items.after(catalog, ids)
        view.slots_by_key.update(_slots_by_key(index, ids))
        retitled = [key for key in ids if _text_key(before, key) != _text_key(catalog, key)]
        unread = np.zeros(len(index.ids), np.bool_)
        if view.unread is not None:
            unread[: len(view.unread)] = view.unread
        view = view._replace(items=index, unread=unread)
        if len(retitled) <= READ_AT_ONCE:
            self._read_texts(catalog, retitled)
            view = self._with_texts(view, retitled)
        else:
            unread[index.slots([key for key in retitled if key not in before])] = True
            # The encoder runs texts of one length together.
            self._waiting += sorted(retitled, key=lambda key: _title_length(catalog, key))
        # The catalog goes first, so that whatever is retrieved is known.
        self._resources.catalog, self._rulebook.index = catalog, index
        self._publish(view)

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    def work(self, seconds: float) -> None:
        """Read waiting texts for about this long, and renew the trends."""
        until, view = monotonic() + seconds, self.view
        while self._waiting and monotonic() < until:
            ids = [self._waiting.popleft() for _ in range(min(TEXTS_A_STEP, len(self._waiting)))]
            self._read_texts(view.items.catalog, ids)
            self._read += ids
        if self._read and (not self._waiting or monotonic() > self._published_at + PUBLISH_EVERY_S):
            read, self._read, self._published_at = self._read, [], monotonic()
            self._publish(self._with_texts(view, read))
        view.trends.keep_up(self._resources.activity, view.items)
        view.past_trends.keep_up(self.trained_activity, view.items)

    def _no_trends(self) -> tuple[Trends, Trends]:
        return Trends(self._event_counts), Trends(self._event_counts)

    def _read_texts(self, catalog: Catalog, ids: Sequence[str]) -> None:
        texts = {key: catalog.change(key).text for key in ids}
        for table in self._resources.loaded(TextTable):
            table.keep(texts)

    def _with_texts(self, view: View, ids: Sequence[str]) -> View:
        if not (ids := list(dict.fromkeys(ids))):
            return view
        slots, unread = view.items.slots(ids), view.unread
        if unread is not None:
            unread = unread.copy()
            unread[slots] = False
        found = view.words.with_words(slots, self.words_of(view.items.catalog, Entries(ids)))
        letters = self._matcher.letters.rows(view.items.catalog.items(Entries(ids)))
        matching = view.matching.with_letters(slots, letters, found)
        return view._replace(words=found, matching=matching, unread=unread)

    def _publish(self, view: View) -> None:
        self.view = (
            view if view.unread is not None and view.unread.any() else view._replace(unread=None)
        )


def _slots_by_key(index: CatalogIndex, ids: Iterable[str]) -> dict[int, int]:
    return {unknown_key(key): index.added[key] for key in ids if key in index.added}


def _own_rows(matcher: QueryMatcher, index: CatalogIndex) -> Rows:
    """Return the letters of every slot. Slots with equal texts share no row, as each may change."""
    table, others, places = matcher.letters.view(index.catalog.items(Entries(index.ids)))
    own, places = (places < -1).nonzero()[0], places.copy()
    others = others[np.append(places[own], -1)]
    places[own] = np.arange(len(own)) - len(others)
    return Rows(table, read_only(others), places)


def _title_length(catalog: Catalog, key: str) -> int:
    return len(text.title) if (text := catalog.change(key).text) else 0


def _text_key(catalog: Catalog, key: str) -> object:
    return key in catalog, catalog.change(key).text
