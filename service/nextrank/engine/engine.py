"""A request from start to end."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from nextrank.arrays import Ints
from nextrank.backends.base import Notice
from nextrank.backends.resources import Resources
from nextrank.engine.fallback import rank_or_fall_back
from nextrank.engine.lane import Lane
from nextrank.engine.new_text import NewText
from nextrank.engine.ranking import UNSCORED, Ranking
from nextrank.engine.request import Answer, Request, Spent, some_names
from nextrank.engine.resolve import Resolved, resolve
from nextrank.engine.scoring import Scoring
from nextrank.errors import RequestError
from nextrank.experiments.scenarios import Route, Scenarios
from nextrank.experiments.staleness import Staleness
from nextrank.retrieval.retriever import Retriever
from nextrank.rules.model import Rules
from nextrank.rules.rulebook import Rulebook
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
        self._new_text = NewText()
        self._staleness = {
            lane: Staleness(name, bundle.manifest, lane.backend.trained_items, lane.metrics)
            for name, lane in lanes.items()
            if (bundle := lane.resources.bundle) and lane.backend.trained_items
        }

    async def rerank(self, request: Request, spent: Spent) -> Answer:
        # Route.
        route, asked = self.route(request)
        rules, warnings = route.rules + request.rules, [*request.warnings, *route.warnings]

        # Resolve.
        events = await self._history(request)
        if request.retrieve:
            request.candidates = await _retrieved(request, events, rules, asked)
        lists = resolve(request, events, asked.resources.catalog, warnings)
        if staleness := self._staleness.get(asked):
            staleness.observe(lists.history, lists.candidates)

        # The rules that remove, before any backend is paid.
        ruling = rulebook(asked.resources).apply(rules, lists.candidates, events) if rules else None
        if ruling:
            lists.keep(ruling.kept)

        # Score.
        scoring = Scoring(request, lists, spent, self.lanes, self._new_text)
        lane, ranking, fallback = await rank_or_fall_back(scoring, asked)
        warnings += _ignored_keys(request, rules, scoring.lanes_heard()) + ranking.warnings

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
            results=_results(lists, ranking, order),
            removed=ruling.removed if ruling else None,
            fallback=fallback,
            warnings=warnings,
            explanation=_explanation(lists, ranking) if request.explain else None,
        )
        return answer

    def route(self, request: Request) -> tuple[Route, Lane]:
        route = self.scenarios.route(request.scenario, request.backend, request.user_id)
        return route, self.lane(route.backend)

    async def _history(self, request: Request) -> Entries:
        if request.history is not None:
            return request.history
        if request.retrieve:
            return Entries([])
        raise RequestError("`history` is required, since this service stores none.")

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
        self._new_text.close()
        for lane in self.lanes.values():
            await lane.backend.close()


def rulebook(resources: Resources) -> Rulebook:
    return resources.shared("rulebook", lambda: Rulebook(resources))


def retriever(resources: Resources) -> Retriever:
    return resources.shared("retriever", lambda: Retriever(resources, rulebook(resources)))


async def _retrieved(request: Request, events: Entries, rules: Rules, lane: Lane) -> Entries:
    limit = None if lane.settings.shortlist else lane.backend.traits.max_candidates
    size = min(request.retrieve, limit or request.retrieve)
    return await retriever(lane.resources).retrieve(events, rules, size, request.item_id)


def _ignored_keys(request: Request, rules: Rules, lanes: Iterable[Lane]) -> list[Notice]:
    has_types = request.history is not None and request.history.types
    if not (request.item_keys or has_types):
        return []
    traits = [lane.backend.traits for lane in lanes]
    read = rules.attributes.union(*(each.attributes for each in traits))
    ignored = [key for key, readable in request.item_keys.items() if not (readable and key in read)]
    reads_types = isinstance(rules.exclude_seen, frozenset) or any(t.event_types for t in traits)
    if has_types and not reads_types:
        ignored.append("type")
    message = f"These item keys were ignored: {some_names(ignored)}."
    return [Notice("ignored_keys", message)] if ignored else []


def _results(lists: Resolved, ranking: Ranking, order: Ints) -> list[dict[str, Any]]:
    ids, scores = lists.candidates.ids, ranking.values[order].tolist()
    if UNSCORED in scores:
        scores = [None if score == UNSCORED else score for score in scores]
    columns = zip(order.tolist(), lists.indices[order].tolist(), scores, strict=True)
    return [{"id": ids[place], "index": index, "score": score} for place, index, score in columns]


def _explanation(lists: Resolved, ranking: Ranking) -> dict[str, Any]:
    """Each list has an entry for every candidate sent, so a result's `index` points into it."""
    explanation = dict(ranking.explanation)
    for key, by_place in ranking.per_candidate.items():
        explanation[key] = [None] * len(lists.sent)
        for place, entry in by_place.items():
            explanation[key][lists.indices[place]] = entry
    return explanation
