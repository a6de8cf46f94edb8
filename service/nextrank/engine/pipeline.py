"""One request's way through a backend: filter, shortlist, breaker, admit, score and sort."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from itertools import compress
from time import perf_counter

from nextrank.backends.base import Notice, Query, Scores
from nextrank.backends.settings import Shortlist
from nextrank.catalog import Catalog
from nextrank.engine import attempts
from nextrank.engine.arrange import hashed_order
from nextrank.engine.lane import Lane
from nextrank.engine.ranking import Ranking
from nextrank.engine.request import Request, Spent
from nextrank.engine.resolve import Resolved, resolve, some_names
from nextrank.errors import (
    BackendError,
    DeadlineError,
    NextrankError,
    NoHistoryError,
    RequestError,
    UnusableAnswerError,
)
from nextrank.schema.items import Item

SCORING_MARGIN = 1.25
WHAT_TO_SEND = {
    "text": "Send each with a `title`, or add it to the catalog.",
    "id": "It knows only the ids it was trained on; a backend that reads text can rank new items.",
    "id_or_text": "Send an id it was trained on or a `title`, or add the item to the catalog.",
}


def needs_no_history(lanes: Mapping[str, Lane]) -> Lane:
    return lanes.get("popularity") or lanes["passthrough"]


class Pipeline:
    def __init__(
        self, request: Request, spent: Spent, lanes: Mapping[str, Lane], catalog: Catalog
    ) -> None:
        self.request = request
        self.spent = spent
        self.until = math.inf  # no retry waits past this
        self.interrupted: Lane | None = None  # the one that was scoring when cancelled
        self._lanes = lanes
        self._catalog = catalog
        # One backend often serves as shortlist, tie-break and fallback; it then runs once.
        self._rankings: dict[str, Ranking] = {}
        self._items: Resolved | None = None

    @property
    def items(self) -> Resolved:
        """Resolved on first use, so that refusing a request costs nothing per item."""
        if self._items is None:
            self._items = resolve(self.request, self._catalog)
        return self._items

    async def rank(self, lane: Lane) -> Ranking:
        if not self.request.candidates:
            return Ranking.unscored(0)
        if lane.name not in self._rankings:
            lane.admission.refuse_if_full()
            started = perf_counter()
            self._rankings[lane.name] = await self._rank(lane)
            lane.answer_s.add(perf_counter() - started)
        return self._rankings[lane.name]

    async def _rank(self, lane: Lane) -> Ranking:
        warnings: list[Notice] = []
        history = self._usable_history(lane, warnings)
        places = self._usable_places(lane, warnings)
        count = len(self.items.candidates)
        first_stage = tie_break = None
        if (shortlist := lane.settings.shortlist) and len(places) > shortlist.size:
            first_stage = await self._first_stage(shortlist, warnings)
            warnings += first_stage.warnings
            places = self._best(places, first_stage, shortlist.size)
        if places:
            ranking = Ranking.of(await self._score(lane, history, places), places, count)
        else:
            ranking = Ranking.unscored(count)
        if ranking.tied and lane.settings.tie_break:
            tie_break = await self._tie_break(lane.settings.tie_break, warnings)
        if first_stage or tie_break:
            ranking.settle(tie_break, first_stage)
        ranking.warnings = warnings + ranking.warnings
        return ranking

    def _usable_history(self, lane: Lane, warnings: list[Notice]) -> list[Item]:
        backend, sent, user_id = lane.backend, self.items.history, self.request.user_id
        history = list(compress(sent, usable := backend.usable(sent)))
        if not backend.traits.needs_history:
            return history
        _count_items(lane, "history", len(sent), len(history))
        if not history and not (user_id is not None and backend.knows_user(user_id)):
            if not sent:
                raise NoHistoryError(f"{lane.name} needs a history, and this one is empty.")
            advice = WHAT_TO_SEND[backend.traits.needs]
            raise NoHistoryError(f"{lane.name} can use no item of the history. {advice}")
        if len(history) < len(sent):
            message = _unusable(lane, sent, usable, "history items")
            warnings.append(Notice("unknown_history", message))
        return history

    def _usable_places(self, lane: Lane, warnings: list[Notice]) -> Sequence[int]:
        candidates = self.items.candidates
        places: Sequence[int] = range(len(candidates))
        usable = lane.backend.usable(candidates)
        if not all(usable):
            places = list(compress(places, usable))
            message = _unusable(lane, candidates, usable, "candidates")
            warnings.append(Notice("unknown_items", message))
        _count_items(lane, "candidate", len(candidates), len(places))
        return places

    async def _first_stage(self, shortlist: Shortlist, warnings: list[Notice]) -> Ranking:
        try:
            return await self.rank(self._lanes[shortlist.backend])
        except NoHistoryError as error:
            stand_in = needs_no_history(self._lanes)
            message = f"{stand_in.name} chose the shortlist: {error}"
            warnings.append(Notice("shortlist_fallback", message))
            return await self.rank(stand_in)

    def _best(self, places: Sequence[int], first_stage: Ranking, size: int) -> list[int]:
        if self.request.order == "canonical":
            # Otherwise ties at the cut would let the caller's order decide who is scored.
            candidates = [self.items.candidates[place] for place in places]
            places = [places[at] for at in hashed_order(self.items.history, candidates)]
        values = first_stage.values.tolist()
        return sorted(sorted(places, key=values.__getitem__, reverse=True)[:size])

    async def _tie_break(self, name: str, warnings: list[Notice]) -> Ranking | None:
        try:
            return await self.rank(self._lanes[name])
        except NextrankError as error:
            warnings.append(Notice("tie_break_failed", f"Ties keep the order sent: {error}"))
            return None

    async def _score(self, lane: Lane, history: list[Item], places: Sequence[int]) -> Scores:
        _check_size(lane, len(places))
        lane.breaker.refuse_if_open()
        request, candidates = self.request, self.items.candidates
        if len(places) < len(candidates):
            candidates = [candidates[place] for place in places]
        query = Query(history, candidates, request.user_id, request.cache, request.explain)
        started = await self._admit(lane)
        try:
            scores = await attempts.score(lane, query, request.order, self.spent, self.until)
        except BaseException as error:
            query.abandoned.set()
            if isinstance(error, UnusableAnswerError):
                lane.breaker.succeeded()
            elif isinstance(error, BackendError):
                lane.breaker.failed()
            elif isinstance(error, asyncio.CancelledError):
                self.interrupted = lane
            raise
        finally:
            lane.admission.leave()
        lane.breaker.succeeded()
        lane.scoring_s.add(perf_counter() - started)
        return scores

    async def _admit(self, lane: Lane) -> float:
        """Returns the time of admission."""
        arrived, queued = perf_counter(), lane.admission.must_wait
        try:
            await lane.admission.enter()
        finally:
            now = perf_counter()
            self.spent.queue_s += now - arrived
        # Otherwise, in a long queue, every request would start too late and be cut off half done.
        if queued and now + SCORING_MARGIN * lane.scoring_s.value > self.until:
            lane.admission.leave()
            raise DeadlineError(f"The wait for {lane.name} left it too little time to answer.")
        return now


def _check_size(lane: Lane, count: int) -> None:
    limit = lane.backend.traits.max_candidates
    if limit is not None and count > limit:
        raise RequestError(
            f"{lane.name} takes at most {limit} candidates, and got {count}. Send fewer, or give "
            "it a `shortlist` in the service's settings.",
            code="too_many_candidates",
        )


def _unusable(lane: Lane, items: Sequence[Item], usable: list[bool], role: str) -> str:
    ids = [item.id for item, is_usable in zip(items, usable, strict=True) if not is_usable]
    advice = WHAT_TO_SEND[lane.backend.traits.needs]
    return f"{lane.name} cannot use {len(ids)} of {len(items)} {role}: {some_names(ids)}. {advice}"


def _count_items(lane: Lane, role: str, sent: int, usable: int) -> None:
    lane.metrics.items(lane.name, role).inc(sent)
    if usable < sent:
        lane.metrics.unknown_items(lane.name, role).inc(sent - usable)
