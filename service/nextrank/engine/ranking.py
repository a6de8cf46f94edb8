"""Holds the scores of all of a request's candidates. This is the one place that sorts them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextrank.backends.base import Notice, Scores
from nextrank.engine.resolve import Resolved
from nextrank.numeric.arrays import Ints

UNSCORED = -np.inf  # sorts last, and no backend may return it


@dataclass(slots=True)
class Ranking:
    values: NDArray[np.float64]  # one per candidate
    order: NDArray[np.intp]  # places in `values`, best first
    tied: int = 0
    warnings: list[Notice] = field(default_factory=list)
    model: str | None = None
    per_candidate: dict[str, dict[int, Any]] = field(default_factory=dict)  # by place
    explanation: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def unscored(cls, count: int) -> "Ranking":
        return cls(np.full(count, UNSCORED), np.arange(count))

    @classmethod
    def of(cls, scores: Scores, places: Ints, count: int) -> "Ranking":
        """Rank by `scores`, given for the candidates at ascending `places`. Ties keep order."""
        if len(places) == count:
            values = scores.values.astype(np.float64)
        else:
            values = np.full(count, UNSCORED)
            values[places] = scores.values
        order = (-values).argsort(kind="stable")
        tied = _count_tied(values[order[: len(places)]])
        ranking = cls(values, order, tied, list(scores.warnings), scores.model)
        for key, row in scores.per_candidate.items():
            ranking.per_candidate[key] = dict(zip(places.tolist(), row, strict=True))
        ranking.explanation = scores.explanation
        return ranking

    def settle(self, ties: "Ranking | None", unscored: "Ranking | None") -> None:
        """Order exact ties as `ties` does, and candidates without a score as `unscored` does."""
        as_sent = np.arange(len(self.values))
        second = np.where(
            self.values == UNSCORED,
            as_sent if unscored is None else unscored.order.argsort(),
            as_sent if ties is None else ties.order.argsort(),
        )
        self.order = np.lexsort((second, -self.values))

    def explained(self, lists: Resolved) -> dict[str, Any]:
        """Return the explanation, with per-candidate lists that a result's `index` points into."""
        explanation = dict(self.explanation)
        for key, by_place in self.per_candidate.items():
            explanation[key] = [None] * len(lists.sent)
            for place, entry in by_place.items():
                explanation[key][lists.indices[place]] = entry
        return explanation


def _count_tied(descending: NDArray[np.float64]) -> int:
    same = descending[1:] == descending[:-1]
    if not np.count_nonzero(same):
        return 0
    return int(np.count_nonzero(np.append(same, False) | np.append(False, same)))
