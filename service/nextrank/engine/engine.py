"""A request from start to end."""

import os
from collections.abc import Mapping
from functools import partial
from time import perf_counter

import numpy as np

from nextrank.backends.resources import Resources
from nextrank.engine.fallback import rank_or_fall_back
from nextrank.engine.lane import Lane
from nextrank.engine.new_text import NewText
from nextrank.engine.request import Answer, Request, Spent, some_names
from nextrank.engine.resolve import Resolved, ignored_keys, resolve
from nextrank.engine.results import Results
from nextrank.engine.scoring import Scoring
from nextrank.engine.shadows import Shadows
from nextrank.errors import RequestError
from nextrank.experiments.scenarios import Route, Scenarios
from nextrank.experiments.staleness import Staleness
from nextrank.live.rankings import Ranked
from nextrank.live.settings import LiveSettings
from nextrank.live.state import Live
from nextrank.metrics import Metrics
from nextrank.retrieval.retriever import Retriever
from nextrank.rules.model import Rules
from nextrank.rules.rulebook import Rulebook
from nextrank.rules.ruling import Ruling
from nextrank.schema.columns import Entries


class Engine:
    def __init__(
        self,
        lanes: Mapping[str, Lane],
        default: str,
        resources: Resources,
        scenarios: Scenarios | None = None,
    ) -> None:
        self.lanes = lanes
        self.default = default
        self.resources = resources  # those of the service's own bundle
        self.scenarios = scenarios or Scenarios({})
        self.live = Live(LiveSettings(), [resources], Metrics())  # until one with a store is set
        self._new_text = NewText()
        self._shadows = Shadows(lanes, self.scenarios, self._record)
        self._staleness = {
            lane: Staleness(name, bundle.manifest, lane.backend.trained_items, lane.metrics)
            for name, lane in lanes.items()
            if (bundle := lane.resources.bundle) and lane.backend.trained_items
        }
        manifests = (each.bundle.manifest for each in self.all_resources() if each.bundle)
        self._learned_attributes = sorted(
            {name for manifest in manifests for name in manifest.settings.get("attributes", ())}
        )
        Results([], np.arange(0), np.empty(0)).as_json()  # compiled now, not during a request

    async def rerank(self, request: Request, spent: Spent) -> Answer:
        # Route.
        route, asked = self.route(request)
        rules, warnings = route.rules + request.rules, [*request.warnings, *route.warnings]

        # Resolve.
        events = await self._history(request)
        if request.retrieve:
            request.candidates = await _retrieved(request, events, rules, asked)
            request.retriever = "nextrank"
        lists = resolve(request, events, asked.resources.catalog, warnings)
        if staleness := self._staleness.get(asked):
            staleness.observe(lists.history, lists.candidates)

        # The rules that remove, before any backend is paid.
        ruling = rulebook(asked.resources).apply(rules, lists.candidates, events) if rules else None
        if ruling:
            lists.keep(ruling.kept)

        # Score.
        if self._shadows.are_ahead_in(asked):
            await self._shadows.stop(asked)
        scoring = Scoring(request, lists, spent, self.lanes, self._new_text)
        lane, ranking, fallback = await rank_or_fall_back(scoring, asked)
        warnings += ignored_keys(request, rules, scoring.traits_heard()) + ranking.warnings

        # The rules that arrange.
        order = ranking.order
        if ruling:
            order = ruling.arrange(order, request.explain)
            warnings += ruling.warnings
            ranking.per_candidate["rules"] = ruling.moves
        order = order[: min(request.top_n or len(order), len(order))]

        answer = Answer(
            ranking_id=os.urandom(16).hex(),
            route=route,
            backend=lane.name,
            model=ranking.model or lane.backend.model,
            bundle=lane.resources.bundle.version if lane.resources.bundle else None,
            score_type=lane.backend.traits.score_type,
            tied=ranking.tied,
            shown=ranking.results(lists, order),
            removed=ruling.removed if ruling else None,
            fallback=fallback,
            warnings=warnings,
            explanation=ranking.explained(lists) if request.explain else None,
        )

        # Record.
        if self.live.warning:
            warnings.append(self.live.warning)
        if request.record and (self.live.is_on or route.shadow):
            self._record(served := self._ranked(request, lists, ruling, answer, spent))
            if route.shadow:
                rank = partial(self._rank_unseen, request, lists, ruling)
                self._shadows.start(route.shadow, asked, served, rank)
        return answer

    def _record(self, ranked: Ranked) -> None:
        if self.live.is_on:
            self.live.record(ranked)

    def _ranked(
        self, request: Request, lists: Resolved, ruling: Ruling | None, answer: Answer, spent: Spent
    ) -> Ranked:
        """Describe a ranking for the log: what was asked, what was known, and what was shown."""
        attributes = {}
        if self._learned_attributes:
            candidates = lists.against(self.resources.catalog).candidates
            attributes = rulebook(self.resources).values(self._learned_attributes, candidates)
        return Ranked(
            ranking_id=answer.ranking_id,
            time=lists.time,
            user_id=request.user_id,
            history=request.history,
            context=request.context,
            item_id=request.subject.item_id,
            retriever=request.retriever,
            retrieved=request.candidates,
            kept=lists.indices if len(lists.indices) < len(lists.sent) else None,
            attributes=attributes,
            catalog=self.resources.catalog_file,
            shown=answer.shown.ids,
            pinned=ruling.pinned if ruling else (),
            backend=answer.backend,
            bundle=answer.bundle,
            scenario=answer.route.scenario,
            arm=answer.route.arm,
            split=answer.route.split,
            fallback=answer.fallback.reason if answer.fallback else None,
            latency_ms=(perf_counter() - spent.started) * 1000,
            cost_usd=spent.usage.cost_usd if spent.usage else None,
        )

    async def _rank_unseen(
        self, request: Request, lists: Resolved, ruling: Ruling | None, lane: Lane, spent: Spent
    ) -> list[str]:
        ranking = await Scoring(request, lists, spent, self.lanes, self._new_text).rank(lane)
        order = ruling.arrange(ranking.order, False) if ruling else ranking.order
        return [lists.candidates.ids[place] for place in order.tolist()[: request.top_n]]

    def route(self, request: Request) -> tuple[Route, Lane]:
        route = self.scenarios.route(request.scenario, request.backend, request.user_id)
        return route, self.lane(route.backend)

    async def _history(self, request: Request) -> Entries:
        if request.history is not None:
            return request.history
        if request.user_id is not None and self.live.has_histories:
            return await self.live.history(request.user_id, request.time)
        if request.retrieve:
            return Entries([])
        raise RequestError("`history` is required. This service stores none: see --state.")

    def lane(self, name: str | None) -> Lane:
        try:
            return self.lanes[self.default if name is None else name]
        except KeyError:
            raise RequestError(
                f"There is no backend {some_names([str(name)])}. This service has: "
                f"{', '.join(self.lanes)}.",
                code="unknown_backend",
            ) from None

    def all_resources(self) -> list[Resources]:
        """One for each bundle, the service's own first."""
        found = [self.resources, *(lane.resources for lane in self.lanes.values())]
        return list({id(resources): resources for resources in found}.values())

    def report_stalls(self) -> None:
        for lane in self.lanes.values():
            stalled_s = max(lane.backend.stalled_s(), self._new_text.stalled_s(lane))
            lane.metrics.stalled(lane.name).set(stalled_s)

    async def close(self) -> None:
        await self._shadows.close()
        self._new_text.close()
        self.live.close()
        for lane in self.lanes.values():
            await lane.backend.close()


def rulebook(resources: Resources) -> Rulebook:
    return resources.shared("rulebook", lambda: Rulebook(resources))


def retriever(resources: Resources) -> Retriever:
    return resources.shared("retriever", lambda: Retriever(resources, rulebook(resources)))


async def _retrieved(request: Request, events: Entries, rules: Rules, lane: Lane) -> Entries:
    limit = None if lane.settings.shortlist else lane.backend.traits.max_candidates
    size = min(request.retrieve, limit or request.retrieve)
    return await retriever(lane.resources).retrieve(
        events, rules, size, request.subject, request.time
    )
