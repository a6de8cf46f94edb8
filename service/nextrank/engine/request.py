"""What the engine is asked, and what it answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from time import time as now
from typing import Any, Literal, NamedTuple

from nextrank.backends.base import Notice, ScoreType
from nextrank.schema.columns import Entries
from nextrank.schema.items import Attributes
from nextrank.usage import Usage

Order = Literal["canonical", "given"]
Reason = Literal["deadline", "overloaded", "circuit_open", "error", "no_history"]
NAMES_SHOWN = 5
NAME_CHARS = 60


@dataclass(slots=True)
class Request:
    history: Entries
    candidates: Entries
    backend: str | None = None
    top_n: int | None = None
    user_id: str | None = None
    deadline_ms: float | None = None
    fallback: bool = True
    order: Order = "canonical"
    cache: bool = True
    explain: bool = False
    time: float = field(default_factory=now)
    context: Attributes = field(default_factory=dict)
    # From parsing: the attributes sent, with whether each could be read, and what was amiss.
    item_keys: Mapping[str, bool] = field(default_factory=dict)
    warnings: Sequence[Notice] = ()


@dataclass(slots=True)
class Spent:
    """Time and tokens so far. The caller holds it, as a request that fails has costs too."""

    started: float = field(default_factory=perf_counter)
    queue_s: float = 0.0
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
    backend: str
    model: str
    bundle: str | None
    score_type: ScoreType
    tied: int
    results: list[dict[str, Any]]
    fallback: Fallback | None
    warnings: list[Notice]
    explanation: dict[str, Any] | None

    def document(self, spent: Spent, total_s: float) -> dict[str, Any]:
        """The response, for orjson. Tests hold it to `RerankResponse`."""
        fallback = self.fallback
        document = {
            "backend": self.backend,
            "model": self.model,
            "bundle": self.bundle,
            "score_type": self.score_type,
            "tied": self.tied,
            "results": self.results,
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
        if self.explanation is not None:
            document["explanation"] = self.explanation
        return document


def some_names(names: Iterable[str]) -> str:
    first = [repr(name[:NAME_CHARS]) for name in islice(names, NAMES_SHOWN + 1)]
    return ", ".join(first[:NAMES_SHOWN]) + (" and more" if len(first) > NAMES_SHOWN else "")
