"""Takes one request through a backend: shortlist, queue, score and tie-break."""

import asyncio
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from nextrank.backends.base import Notice, Query, Scores
from nextrank.backends.settings import Shortlist
from nextrank.engine.answer import Spent
from nextrank.engine.arrange import hashed_order
from nextrank.engine.attempts import score_in_orders, score_with_retries
from nextrank.engine.capacity import Admission
from nextrank.engine.event_types import held_back, read_types
from nextrank.engine.new_text import NewText
from nextrank.engine.query import make_query, usable_places
from nextrank.engine.ranking import Ranking
from nextrank.engine.request import Request
from nextrank.engine.resolve import Resolved
from nextrank.engine.served import ServedBackend
from nextrank.errors import NextrankError, NoHistoryError, RequestError
from nextrank.numeric.arrays import Ints


@dataclass(slots=True)
class Scoring:
    request: Request
    lists: Resolved
    spent: Spent
    admission: Admission
    backends: Mapping[str, ServedBackend]
    new_text: NewText
    until: float = math.inf  # no retry waits past this
    interrupted: ServedBackend | None = None  # the one that was scoring when cancelled
    # One backend often serves as shortlist, tie-break and fallback; it then runs once.
    rankings: dict[ServedBackend, Ranking] = field(default_factory=dict)

    async def rank(self, served: ServedBackend) -> Ranking:
        if served in self.rankings:
            return self.rankings[served]
        if not (count := len(self.lists.indices)):
            return self.rankings.setdefault(served, Ranking.unscored(0))
        started, lists = perf_counter(), self.lists
        if served.resources.catalog.stored is not lists.history.stored:
            lists = lists.against(served.resources.catalog)
        warnings: list[Notice] = []
        typed = read_types(served, lists.history.ids, lists.events, warnings)
        query = make_query(served, self.request, lists, typed, warnings)
        places = usable_places(served, lists.candidates, "candidate", warnings)
        first_stage = tie_break = None
        if (shortlist := served.settings.shortlist) and len(places) > shortlist.size:
            first_stage = await self._first_stage(served, shortlist, warnings)
            warnings += first_stage.warnings
            places = self._best(places, first_stage, shortlist.size)
        if len(places) < count:
            query.candidates = lists.candidates.take(places)
        if len(places):
            scores = await self._score(served, query)
            # A stand-in that is the same for everyone still answers for a personal backend.
            is_personal = served.backend.is_personal or self.spent.asked not in (None, served.name)
            if (typed.rejected or typed.glanced) and is_personal and not query.search:
                ids, kind = query.candidates.ids, served.backend.traits.score_type
                values = held_back(scores.values, ids, typed, lists.history.ids, kind)
                scores = replace(scores, values=values)
            ranking = Ranking.of(scores, places, count)
        else:
            ranking = Ranking.unscored(count)
        if ranking.tied and served.settings.tie_break:
            tie_break = await self._tie_break(served.settings.tie_break, warnings)
        if first_stage or tie_break:
            ranking.settle(tie_break, first_stage)
        ranking.warnings = warnings + ranking.warnings
        self.rankings[served] = ranking
        served.answer_s.add(perf_counter() - started)
        return ranking

    async def _first_stage(
        self, served: ServedBackend, shortlist: Shortlist, warnings: list[Notice]
    ) -> Ranking:
        try:
            return await self.rank(self.backends[shortlist.backend])
        except NoHistoryError as error:
            message = f"{served.without_history} chose the shortlist: {error}"
            warnings.append(Notice("shortlist_fallback", message))
            return await self.rank(self.backends[served.without_history])

    def _best(self, places: Ints, first_stage: Ranking, size: int) -> Ints:
        if self.request.order == "canonical":
            # Use the hashed order, or the caller's order would decide ties at the shortlist's cut.
            places = places[hashed_order(self.lists.history, self.lists.candidates.take(places))]
        return np.sort(places[(-first_stage.values[places]).argsort(kind="stable")[:size]])

    async def _tie_break(self, name: str, warnings: list[Notice]) -> Ranking | None:
        try:
            return await self.rank(self.backends[name])
        except NextrankError as error:
            warnings.append(Notice("tie_break_failed", f"Ties keep the order sent: {error}"))
            return None

    async def _score(self, served: ServedBackend, query: Query) -> Scores:
        """Score in the queue that suits the query, if the backend's limit and breaker allow."""
        backend, admission = served.backend, self.admission
        if (limit := backend.traits.max_candidates) and len(query.candidates) > limit:
            raise RequestError(
                f"{served.name} takes at most {limit} candidates, and got {len(query.candidates)}. "
                "Send fewer, or give it a `shortlist` in the service's settings.",
                code="too_many_candidates",
            )
        if served.breaker.failures:
            served.breaker.refuse_if_open()
        try:
            if query.candidates.own_texts or query.history.own_texts:
                await self.new_text.prepare(served, query, self.spent, admission)
            if query.search:
                asked = query.search, query.cache, self.spent
                query.search_embedding = await self.new_text.embedded(served, *asked)
            queue = served.queue if backend.is_quick(query) else served.slow_queue
            if takes_a_turn := admission.enter(served.name, queue):
                await queue.wait_for_turn(self.spent, self.until)
            try:
                started = perf_counter()
                scores = await self._call(served, query)
                queue.scoring_s.add(perf_counter() - started)
                return scores
            finally:
                if takes_a_turn:
                    queue.end_turn()
        finally:
            admission.leave(served.name)

    async def _call(self, served: ServedBackend, query: Query) -> Scores:
        """Call the backend, and tell its breaker how that went."""
        try:
            if served.backend.traits.order_sensitive:
                order = self.request.order
                scores = await score_in_orders(served, query, order, self.spent, self.until)
            else:
                scores = await score_with_retries(served, query, self.spent, self.until)
        except BaseException as error:
            query.abandoned.set()
            served.breaker.heard(error)
            if isinstance(error, asyncio.CancelledError):
                self.interrupted = served
            raise
        if served.breaker.failures:
            served.breaker.succeeded()
        return scores
