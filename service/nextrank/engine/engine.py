"""A request from start to end."""

from collections.abc import Iterable, Mapping
from typing import Any

from nextrank.arrays import Ints
from nextrank.backends.base import Notice
from nextrank.backends.resources import Resources
from nextrank.engine.fallback import rank_or_fall_back
from nextrank.engine.lane import Lane
from nextrank.engine.ranking import UNSCORED, Ranking
from nextrank.engine.request import Answer, Request, Spent, some_names
from nextrank.engine.resolve import Resolved, resolve
from nextrank.engine.scoring import Scoring
from nextrank.errors import RequestError


class Engine:
    def __init__(self, lanes: Mapping[str, Lane], default: str, resources: Resources) -> None:
        self.lanes = lanes
        self.default = default
        self.resources = resources  # those of the service's own bundle

    async def rerank(self, request: Request, spent: Spent) -> Answer:
        warnings = list(request.warnings)

        # Route.
        asked = self.lane(request.backend)

        # Resolve.
        lists = resolve(request, asked.resources.catalog, warnings)

        # Score.
        scoring = Scoring(request, lists, spent, self.lanes)
        lane, ranking, fallback = await rank_or_fall_back(scoring, asked)
        warnings += _ignored_keys(request, scoring.lanes_heard()) + ranking.warnings

        # Arrange.
        order = ranking.order[: min(request.top_n or len(ranking.order), len(ranking.order))]

        return Answer(
            backend=lane.name,
            model=ranking.model or lane.backend.model,
            bundle=lane.resources.bundle.version if lane.resources.bundle else None,
            score_type=lane.backend.traits.score_type,
            tied=ranking.tied,
            results=_results(lists, ranking, order),
            fallback=fallback,
            warnings=warnings,
            explanation=_explanation(request, lists, ranking) if request.explain else None,
        )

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
            lane.metrics.stalled(lane.name).set(lane.backend.stalled_s())

    async def close(self) -> None:
        for lane in self.lanes.values():
            await lane.backend.close()


def _ignored_keys(request: Request, lanes: Iterable[Lane]) -> list[Notice]:
    if not (request.item_keys or request.history.types):
        return []
    traits = [lane.backend.traits for lane in lanes]
    read = {name for each in traits for name in each.attributes}
    ignored = [key for key, readable in request.item_keys.items() if not (readable and key in read)]
    if request.history.types and not any(each.event_types for each in traits):
        ignored.append("type")
    message = f"These item keys were ignored: {some_names(ignored)}."
    return [Notice("ignored_keys", message)] if ignored else []


def _results(lists: Resolved, ranking: Ranking, order: Ints) -> list[dict[str, Any]]:
    ids, scores = lists.candidates.ids, ranking.values[order].tolist()
    if UNSCORED in scores:
        scores = [None if score == UNSCORED else score for score in scores]
    columns = zip(order.tolist(), lists.indices[order].tolist(), scores, strict=True)
    return [{"id": ids[place], "index": index, "score": score} for place, index, score in columns]


def _explanation(request: Request, lists: Resolved, ranking: Ranking) -> dict[str, Any]:
    """Each list has an entry for every candidate sent, so a result's `index` points into it."""
    explanation = dict(ranking.explanation)
    for key, by_place in ranking.per_candidate.items():
        explanation[key] = [None] * len(request.candidates)
        for place, entry in by_place.items():
            explanation[key][lists.indices[place]] = entry
    return explanation
