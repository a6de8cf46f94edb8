"""Describes the engine's answer, and what that answer cost."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import msgspec

from nextrank.backends.base import Notice
from nextrank.experiments.scenarios import Route
from nextrank.schema.answers import Reason, ScoreType
from nextrank.telemetry.usage import Usage

# An explanation may hold NumPy values.
encode = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode
Result = msgspec.defstruct("Result", ["id", "index", "score"], gc=False)  # cheaper than a dict
FullResult = msgspec.defstruct("FullResult", ["id", "index", "score", "fields"], gc=False)


@dataclass(slots=True)
class Spent:
    """Tracks a request's time and tokens. The caller holds it, as a failed one has costs too."""

    started: float = field(default_factory=perf_counter)
    queue_s: float = 0.0
    asked: str | None = None  # the backend that the request was routed to
    backend_s: float = 0.0
    retries_s: float = 0.0
    usage: Usage | None = None

    def add_usage(self, usage: Usage | None) -> None:
        if usage is not None:
            self.usage = usage if self.usage is None else self.usage + usage


class Fallback(NamedTuple):
    source: str
    reason: Reason


@dataclass(slots=True)
class Answer:
    ranking_id: str
    route: Route
    backend: str
    model: str
    bundle: str | None
    score_type: ScoreType
    tied: int
    ids: list[str]  # best first
    indices: list[int]  # their places in the request
    scores: list[float]  # -inf where there is none, which is written as null
    removed: list[dict[str, str]] | None  # None without rules
    fallback: Fallback | None
    warnings: list[Notice]
    explanation: dict[str, Any] | None
    fields: list[dict[str, Any]] | None = None  # of each result, if any were asked for
    next: str | None = None

    def document(self, spent: Spent, total_s: float) -> dict[str, Any]:
        """Return the response for `encode` to write. Tests hold it to `RerankResponse`."""
        fallback, columns = self.fallback, (self.ids, self.indices, self.scores)
        results = map(FullResult, *columns, self.fields) if self.fields else map(Result, *columns)
        document: dict[str, Any] = {
            "ranking_id": self.ranking_id,
            "backend": self.backend,
            "model": self.model,
            "bundle": self.bundle,
            "scenario": self.route.scenario,
            "arm": self.route.arm,
            "score_type": self.score_type,
            "tied": self.tied,
            "results": list(results),
            "next": self.next,
            "fallback": fallback and {"from": fallback.source, "reason": fallback.reason},
            "warnings": self.warnings,
            "usage": spent.usage,
            "timing_ms": {
                "total": round(total_s * 1000, 3),
                "queue": round(spent.queue_s * 1000, 3),
                "backend": round(spent.backend_s * 1000, 3),
                "retries": round(spent.retries_s * 1000, 3),
            },
        }
        if self.removed is not None:
            document["removed"] = self.removed
        if self.explanation is not None:
            document["explanation"] = self.explanation
        return document
