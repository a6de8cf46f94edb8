"""Joins the sources that the bundle and the catalog allow into one list of candidates."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from heapq import nsmallest
from itertools import compress
from time import time as now

import numpy as np

from nextrank.backends.resources import Resources
from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Bools, Floats, Ints
from nextrank.retrieval.behaviour import AudienceItems, CoOccurrence, OwnItems, SameOrders
from nextrank.retrieval.indexing import Indexer
from nextrank.retrieval.query import ChosenItems
from nextrank.retrieval.search import Search, Source, joined
from nextrank.retrieval.sequence import NextItems
from nextrank.retrieval.words import WORDS_OF
from nextrank.rules.index import CatalogIndex
from nextrank.rules.model import NO_RULES, Rules
from nextrank.rules.rulebook import Rulebook
from nextrank.rules.ruling import seen
from nextrank.schema.choices import NO_CHOICES
from nextrank.schema.columns import Entries
from nextrank.schema.items import NO_ATTRIBUTES, NO_ROW, Attributes
from nextrank.schema.subject import NO_SUBJECT, Subject
from nextrank.schema.typed_history import UNTYPED, TypedHistory
from nextrank.text.queries import followed, ids_meant

LARGE_CATALOG = 1_000_000  # a search of more items would hold up the event loop
LARGE_FOR_A_FILTER = 50_000  # likewise, where a filter is tried for the first time
LARGE_FOR_A_QUERY = 5000  # likewise, where every item's text is read
LEAST_WINDOW = 20  # stands in where `max_seen` has none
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
        self._for_carts: list[Source] = []
        if bundle and (bundle.manifest.fusion or {}).get("reads_cart"):
            self._for_carts.append(SameOrders(bundle.arrays("signals")))
        if self._repeats:
            self._sources.append(OwnItems())

    def try_sources(self, history: Entries) -> None:
        """Run one small search through every source that has compiled code."""
        view = self.indexer.view
        search = self._search(view.items, history, NO_RULES, 1)
        _find(search, [view.words, *self._sources], 1, None, for_item=False)
        followed(NO_CHOICES, "a query")  # it runs the matcher

    async def retrieve(
        self,
        history: Entries,
        rules: Rules,
        size: int,
        subject: Subject = NO_SUBJECT,
        time: float | None = None,
        attributes: Attributes = NO_ATTRIBUTES,
        typed: TypedHistory = UNTYPED,
        meanings: tuple[Floats, Floats] | None = None,
        after_id: str | None = None,
    ) -> Entries:
        """Find candidates for the user and the subject, as of `time`.

        Whatever the rules would remove is left out before the cut, and pinned items are added.
        With an item as the subject, `history` serves only `exclude_seen`. With `after_id`, the
        candidates are the next ones by id.
        """
        index, words, matching, slots_by_key, trends, past_trends, unread = self.indexer.view
        if len(index.ids) > LARGE_FOR_A_FILTER and not index.has_tried(rules.filter):
            await asyncio.to_thread(index.passing, rules.filter)
        alike = subject.stand_in or []
        liked = history if typed.is_liked is None else history.take(typed.is_liked.nonzero()[0])
        search = self._search(index, Entries(alike) if alike else liked, rules, size, subject.cart)
        search = search._replace(query=subject.query, meanings=meanings)
        search = search if alike else search._replace(attributes=attributes)
        if unwanted := [*rules.exclude, *seen(rules, history), *alike]:
            search.allowed[_slots(index, unwanted)] = False
        first = [
            *(pin.id for pin in rules.pin),
            *(ids_meant(subject.query) if subject.query else ()),
        ]
        pins = _slots(index, first).tolist() if first else []
        pins = [slot for slot in dict.fromkeys(pins) if search.allowed[slot]][:size]
        if not subject.query:  # a search also finds what the user has had or sent back
            if typed.rejected:
                search.allowed[_slots(index, list(typed.rejected))] = False
            if not self._repeats:
                search.allowed[search.history] = False
        if after_id is not None:
            later = filter(after_id.__lt__, compress(index.ids, search.allowed.tolist()))
            return Entries(await asyncio.to_thread(nsmallest, size, later))
        activity = self._resources.activity
        if time is not None and activity.events.is_ahead_of(time):
            activity, trends = self.indexer.trained_activity, past_trends
        sources: list[Source]
        if subject.query:
            choices = self._resources.activity.as_of(now() if time is None else time).choices
            sources = [matching, ChosenItems(choices, slots_by_key)]
            search = search._replace(size=size)
            is_large = len(index.ids) > LARGE_FOR_A_QUERY and not matching.has_scanned(search)
        else:
            sources = [words, *self._sources, *trends.sources(activity, index)]
            sources += self._for_carts if subject.cart else ()
            is_large = len(index.ids) > LARGE_CATALOG
        among = partial(_find, sources=sources, unread=unread, for_item=bool(alike))
        find = partial(among, search, size=size)
        if rules.max_seen:
            find = partial(_with_few_seen, among, search, size, _slots(index, history.ids), rules)
        slots = await asyncio.to_thread(find) if is_large else find()
        if pins:
            others = [slot for slot in slots if slot not in pins][: size - len(pins)]
            slots = pins + others if subject.query else others + pins
        return Entries(list(map(index.ids.__getitem__, slots)))

    def _search(
        self,
        index: CatalogIndex,
        history: Entries,
        rules: Rules,
        size: int,
        cart: Sequence[str] = (),
    ) -> Search:
        ids, places = history.ids, list(range(len(history))[-WORDS_OF:])
        if history.times is not None and not np.isnan(history.times).any():
            by_time = history.times.argsort(kind="stable").tolist()
            ids, places = list(map(ids.__getitem__, by_time)), by_time[-WORDS_OF:]
        if cart:  # it is the newest of the history
            ids, places = [*ids, *sorted(cart)], [*places, *[-1] * len(cart)][-WORDS_OF:]
        texts = {
            at: history.texts[place] for at, place in enumerate(places) if place in history.texts
        }
        recent = self.indexer.words_of(index.catalog, Entries(ids[-WORDS_OF:], texts))
        allowed = index.passing(rules.filter).copy()
        search = Search(_slots(index, ids), recent, allowed, max(size, LEAST_FROM_A_SOURCE))
        return search._replace(cart=_slots(index, cart)) if cart else search


def _slots(index: CatalogIndex, ids: Sequence[str]) -> Ints:
    slots = index.slots(ids)
    return slots.compress(slots != NO_ROW)


def _with_few_seen(
    find: Callable[..., list[int]], search: Search, size: int, had: Ints, rules: Rules
) -> list[int]:
    """Find the user's own items apart, or they would leave too few others for `max_seen`."""
    own = np.zeros(len(search.allowed), np.bool_)
    own[had] = True
    new, old = (
        find(search._replace(allowed=search.allowed & each), size=size) for each in (~own, own)
    )
    # The cap picks the best of them, so there must be more than it lets through.
    wanted = min(size * cap.most // (cap.window or LEAST_WINDOW) for cap in rules.max_seen)
    old = old[: max(min(wanted, size // 2), size - len(new))]
    return new[: size - len(old)] + old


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
