"""Joins the sources that the bundle and the catalog allow into one list of candidates."""

import asyncio
from collections.abc import Sequence
from functools import partial

import numpy as np

from nextrank.backends.resources import Resources
from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Bools, Ints
from nextrank.retrieval.behaviour import AudienceItems, CoOccurrence, OwnItems
from nextrank.retrieval.indexing import Indexer
from nextrank.retrieval.search import Search, Source, joined
from nextrank.retrieval.sequence import NextItems
from nextrank.retrieval.words import WORDS_OF
from nextrank.rules.index import CatalogIndex
from nextrank.rules.model import NO_RULES, Rules
from nextrank.rules.rulebook import Rulebook
from nextrank.rules.ruling import seen
from nextrank.schema.columns import Entries
from nextrank.schema.items import NO_ATTRIBUTES, NO_ROW, Attributes
from nextrank.schema.subject import NO_SUBJECT, Subject
from nextrank.schema.typed_history import UNTYPED, TypedHistory

LARGE_CATALOG = 50_000  # a search of more items would hold up the event loop
LEAST_FROM_A_SOURCE = 100  # so that even a short list shows where the sources agree


class Retriever:
    def __init__(self, resources: Resources, rulebook: Rulebook) -> None:
        self._resources = resources
        bundle = resources.bundle
        models = bundle.manifest.models if bundle else []
        self._repeats = bundle is not None and bundle.manifest.repeats == "keep"
        event_counts = np.zeros(0, np.float32)
        if bundle and "popularity" in models:
            event_counts = bundle.arrays("popularity")["items"][:, 0]
        self.indexer = Indexer(resources, rulebook, event_counts)
        self._sources: list[Source] = []
        if bundle and "sasrec" in models:
            self._sources.append(NextItems(SASRecModel(bundle.arrays("sasrec"))))
        if bundle and "fusion" in models:
            self._sources.append(CoOccurrence(bundle.arrays("signals"), event_counts))
        if bundle and (ranges := (bundle.manifest.fusion or {}).get("user_attributes")):
            self._sources.append(AudienceItems(bundle.arrays("signals"), ranges))
        if self._repeats:
            self._sources.append(OwnItems())

    def try_sources(self, history: Entries) -> None:
        """Run one small search through every source that has compiled code."""
        view = self.indexer.view
        search = self._search(view.items, history, NO_RULES, 1)
        _find(search, [view.words, *self._sources], 1, None, for_item=False)

    async def retrieve(
        self,
        history: Entries,
        rules: Rules,
        size: int,
        subject: Subject = NO_SUBJECT,
        time: float | None = None,
        attributes: Attributes = NO_ATTRIBUTES,
        typed: TypedHistory = UNTYPED,
    ) -> Entries:
        """Find candidates for the user, or items like the subject's, as of `time`.

        Whatever the rules would remove is left out before the cut, and pinned items are added.
        With an item as the subject, `history` serves only `exclude_seen`.
        """
        index, words, trends, past_trends, unread = self.indexer.view
        is_large = len(index.ids) > LARGE_CATALOG
        if is_large and not index.has_tried(rules.filter):
            await asyncio.to_thread(index.passing, rules.filter)
        alike = subject.stand_in or []
        liked = history if typed.is_liked is None else history.take(typed.is_liked.nonzero()[0])
        search = self._search(index, Entries(alike) if alike else liked, rules, size)
        search = search if alike else search._replace(attributes=attributes)
        if unwanted := [*rules.exclude, *seen(rules, history), *alike]:
            search.allowed[_slots(index, unwanted)] = False
        pins = _slots(index, [pin.id for pin in rules.pin]).tolist() if rules.pin else []
        pins = [slot for slot in dict.fromkeys(pins) if search.allowed[slot]][:size]
        if typed.rejected:
            search.allowed[_slots(index, list(typed.rejected))] = False
        if not self._repeats:
            search.allowed[search.history] = False
        activity = self._resources.activity
        if time is not None and activity.events.is_ahead_of(time):
            activity, trends = self.indexer.trained_activity, past_trends
        sources = [words, *self._sources, *trends.sources(activity, index)]
        find = partial(_find, search, sources, size, unread, for_item=bool(alike))
        slots = await asyncio.to_thread(find) if is_large else find()
        if pins:
            slots = [slot for slot in slots if slot not in pins][: size - len(pins)] + pins
        return Entries(list(map(index.ids.__getitem__, slots)))

    def _search(self, index: CatalogIndex, history: Entries, rules: Rules, size: int) -> Search:
        ids, places = history.ids, list(range(len(history))[-WORDS_OF:])
        if history.times is not None and not np.isnan(history.times).any():
            by_time = history.times.argsort(kind="stable").tolist()
            ids, places = list(map(ids.__getitem__, by_time)), by_time[-WORDS_OF:]
        texts = {
            at: history.texts[place] for at, place in enumerate(places) if place in history.texts
        }
        recent = self.indexer.words_of(index.catalog, Entries(ids[-WORDS_OF:], texts))
        allowed = index.passing(rules.filter).copy()
        return Search(_slots(index, ids), recent, allowed, max(size, LEAST_FROM_A_SOURCE))


def _slots(index: CatalogIndex, ids: Sequence[str]) -> Ints:
    slots = index.slots(ids)
    return slots.compress(slots != NO_ROW)


def _find(
    search: Search, sources: Sequence[Source], size: int, unread: Bools | None, for_item: bool
) -> list[int]:
    """Join the sources. They pass over `unread` items, whose ranking would wait for an encoder."""
    allowed = search.allowed
    if unread is not None:
        search = search._replace(allowed=allowed & ~unread)
    lists = [source.find(search) for source in sources]
    weights = [each.weights.for_item if for_item else each.weights.for_user for each in sources]
    slots: list[int] = joined(lists, weights, allowed, size).tolist()
    if len(slots) < size:  # items that no source knows come last, in the catalog's order
        allowed[slots] = False
        slots += allowed.nonzero()[0][: size - len(slots)].tolist()
    return slots
