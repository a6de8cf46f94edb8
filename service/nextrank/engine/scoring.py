"""One request's way through a backend: what it can use, shortlist, score and tie-break."""

import asyncio
import math
from collections.abc import Mapping
from itertools import compress
from time import perf_counter

import numpy as np

from nextrank.arrays import Bools, Ints
from nextrank.backends.base import Notice, Query, Scores, Traits
from nextrank.backends.settings import Shortlist
from nextrank.engine import attempts
from nextrank.engine.arrange import hashed_order
from nextrank.engine.lane import Lane
from nextrank.engine.new_text import NewText
from nextrank.engine.ranking import Ranking
from nextrank.engine.request import Request, Spent, some_names
from nextrank.engine.resolve import Resolved, by_time, is_oldest_first
from nextrank.errors import NextrankError, NoHistoryError, RequestError
from nextrank.schema.columns import Items

WHAT_TO_SEND = {
    "text": "Send each with a `title`, or add it to the catalog.",
    "id": "It knows only the ids it was trained on; a backend that reads text can rank new items.",
    "id_or_text": "Send an id it was trained on or a `title`, or add the item to the catalog.",
}


class Scoring:
    def __init__(
        self,
        request: Request,
        lists: Resolved,
        spent: Spent,
        lanes: Mapping[str, Lane],
        new_text: NewText,
    ) -> None:
        self.request = request
        self.spent = spent
        self.lanes = lanes
        self.until = math.inf  # no retry waits past this
        self.interrupted: Lane | None = None  # the one that was scoring when cancelled
        self._lists = lists
        self._new_text = new_text
        # One backend often serves as shortlist, tie-break and fallback; it then runs once.
        self._rankings: dict[Lane, Ranking] = {}

    async def rank(self, lane: Lane) -> Ranking:
        if lane not in self._rankings:
            started = perf_counter()
            if not self._lists.candidates:
                self._rankings[lane] = Ranking.unscored(0)
            else:
                lane.receive(self.spent, self.until)
                self._rankings[lane] = await self._rank(lane)
                lane.answer_s.add(perf_counter() - started)
        return self._rankings[lane]

    def traits_heard(self) -> list[Traits]:
        """Of every backend that has ranked, a shortlist's and a tie-break's included."""
        return [lane.backend.traits for lane in self._rankings]

    async def _rank(self, lane: Lane) -> Ranking:
        warnings: list[Notice] = []
        lists = self._lists.against(lane.resources.catalog)
        query, count = self._query(lane, lists, warnings), len(lists.candidates)
        places = _usable_places(lane, lists.candidates, warnings)
        first_stage = tie_break = None
        if (shortlist := lane.settings.shortlist) and len(places) > shortlist.size:
            first_stage = await self._first_stage(lane, shortlist, warnings)
            warnings += first_stage.warnings
            places = self._best(places, first_stage, shortlist.size)
        if len(places) < count:
            query.candidates = lists.candidates.take(places)
        if len(places):
            ranking = Ranking.of(await self._score(lane, query), places, count)
        else:
            ranking = Ranking.unscored(count)
        if ranking.tied and lane.settings.tie_break:
            tie_break = await self._tie_break(lane.settings.tie_break, warnings)
        if first_stage or tie_break:
            ranking.settle(tie_break, first_stage)
        ranking.warnings = warnings + ranking.warnings
        return ranking

    def _query(self, lane: Lane, lists: Resolved, warnings: list[Notice]) -> Query:
        """With the history as this backend reads it."""
        request, traits = self.request, lane.backend.traits
        history, times = lists.history, lists.events.times
        types = _known_types(lane, lists.events.types, [] if request.history is None else warnings)
        places = _usable_history(lane, history, lists.user_id, warnings)
        is_sorted = times is None or not traits.reads_times or is_oldest_first(times)
        if times is not None and not is_sorted:
            places = places[by_time(times[places])]
        if len(places) < len(history) or not is_sorted:
            history = history.take(places)
            times = None if times is None else times[places]
            types = types and list(map(types.__getitem__, places.tolist()))
        return Query(
            history,
            lists.candidates,
            np.full(len(history), np.nan) if times is None else times,
            types,
            lists.time,
            request.context,
            lists.user_id,
            request.cache,
            request.explain,
            request.subject.kind(request.retriever),
        )

    async def _first_stage(
        self, lane: Lane, shortlist: Shortlist, warnings: list[Notice]
    ) -> Ranking:
        try:
            return await self.rank(self.lanes[shortlist.backend])
        except NoHistoryError as error:
            message = f"{lane.without_history} chose the shortlist: {error}"
            warnings.append(Notice("shortlist_fallback", message))
            return await self.rank(self.lanes[lane.without_history])

    def _best(self, places: Ints, first_stage: Ranking, size: int) -> Ints:
        if self.request.order == "canonical":
            # Otherwise ties at the cut would let the caller's order decide who is scored.
            places = places[hashed_order(self._lists.history, self._lists.candidates.take(places))]
        return np.sort(places[(-first_stage.values[places]).argsort(kind="stable")[:size]])

    async def _tie_break(self, name: str, warnings: list[Notice]) -> Ranking | None:
        try:
            return await self.rank(self.lanes[name])
        except NextrankError as error:
            warnings.append(Notice("tie_break_failed", f"Ties keep the order sent: {error}"))
            return None

    async def _score(self, lane: Lane, query: Query) -> Scores:
        _check_size(lane, len(query.candidates))
        lane.breaker.refuse_if_open()
        if query.candidates.own_texts or query.history.own_texts:
            await self._new_text.prepare(lane, query, self.spent)
        admission = lane.admission_for(query)
        await admission.enter(self.spent, self.until)
        started = perf_counter()
        try:
            scores = await attempts.score(lane, query, self.request.order, self.spent, self.until)
        except BaseException as error:
            query.abandoned.set()
            lane.breaker.heard(error)
            if isinstance(error, asyncio.CancelledError):
                self.interrupted = lane
            raise
        finally:
            admission.leave()
        lane.breaker.succeeded()
        admission.scoring_s.add(perf_counter() - started)
        return scores


def _usable_history(lane: Lane, sent: Items, user_id: str | None, warnings: list[Notice]) -> Ints:
    backend, traits = lane.backend, lane.backend.traits
    places = (usable := backend.usable(sent)).nonzero()[0]
    if not (traits.needs_history or traits.reads_order):
        return places
    lane.count_items("history", len(sent), len(places))
    has_a_start = len(places) or (user_id is not None and backend.knows_user(user_id))
    if traits.needs_history and not has_a_start:
        if not sent:
            raise NoHistoryError(f"{lane.name} needs a history, and this one is empty.")
        advice = WHAT_TO_SEND[traits.needs]
        raise NoHistoryError(f"{lane.name} can use no item of the history. {advice}")
    if len(places) < len(sent):
        warnings.append(Notice("unknown_history", _unusable(lane, sent, usable, "history items")))
    return places


def _usable_places(lane: Lane, sent: Items, warnings: list[Notice]) -> Ints:
    places = (usable := lane.backend.usable(sent)).nonzero()[0]
    if len(places) < len(sent):
        warnings.append(Notice("unknown_items", _unusable(lane, sent, usable, "candidates")))
    lane.count_items("candidate", len(sent), len(places))
    return places


def _known_types(
    lane: Lane, types: list[str | None] | None, warnings: list[Notice]
) -> list[str | None] | None:
    known = lane.backend.traits.event_types
    if not (types and known):
        return None
    if unseen := sorted(filter(None, set(types).difference(known))):
        message = (
            f"Training never saw these event types, so they count as absent: {some_names(unseen)}. "
            f"{lane.name} knows {some_names(known)}."
        )
        warnings.append(Notice("unknown_event_type", message))
        return [kind if kind in known else None for kind in types]
    return types


def _check_size(lane: Lane, count: int) -> None:
    limit = lane.backend.traits.max_candidates
    if limit is not None and count > limit:
        raise RequestError(
            f"{lane.name} takes at most {limit} candidates, and got {count}. Send fewer, or give "
            "it a `shortlist` in the service's settings.",
            code="too_many_candidates",
        )


def _unusable(lane: Lane, items: Items, usable: Bools, role: str) -> str:
    ids = list(compress(items.ids, (~usable).tolist()))
    advice = WHAT_TO_SEND[lane.backend.traits.needs]
    return f"{lane.name} cannot use {len(ids)} of {len(items)} {role}: {some_names(ids)}. {advice}"
