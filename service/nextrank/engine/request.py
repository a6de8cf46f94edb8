"""What the engine is asked, and what it answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from typing import Any, Literal, NamedTuple

import orjson

from nextrank.backends.base import Notice
from nextrank.engine.results import Results
from nextrank.experiments.scenarios import Route
from nextrank.rules.model import NO_RULES, Rules
from nextrank.schema.answers import Reason, ScoreType
from nextrank.schema.columns import Entries
from nextrank.schema.items import Attributes
from nextrank.schema.subject import NO_SUBJECT, RetrievedBy, Subject
from nextrank.usage import Usage

Order = Literal["canonical", "given"]
NAMES_SHOWN = 5
NAME_CHARS = 60


@dataclass(slots=True)
class Request:
    history: Entries | None  # None: the one stored for the user
    candidates: Entries  # with `retrieve`, the engine fills them in
    backend: str | None = None
    scenario: str | None = None
    rules: Rules = NO_RULES
    top_n: int | None = None
    user_id: str | None = None
    time: float | None = None  # None: now
    context: Attributes = field(default_factory=dict)
    deadline_ms: float | None = None
    fallback: bool = True
    order: Order = "canonical"
    cache: bool = True
    explain: bool = False
    record: bool = True
    retrieve: int = 0  # how many candidates to take from the catalog
    subject: Subject = NO_SUBJECT
    retriever: RetrievedBy = "caller"  # the engine changes it if it fills in the candidates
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
    has_fallen_back: bool = False  # after a backend had taken it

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
    shown: Results
    removed: list[dict[str, str]] | None  # None without rules
    fallback: Fallback | None
    warnings: list[Notice]
    explanation: dict[str, Any] | None

    @property
    def results(self) -> list[dict[str, Any]]:
        return self.shown.as_objects()

    def document(self, spent: Spent, total_s: float) -> dict[str, Any]:
        """The response, for orjson. Tests hold it to `RerankResponse`."""
        fallback = self.fallback
        document: dict[str, Any] = {
            "ranking_id": self.ranking_id,
            "backend": self.backend,
            "model": self.model,
            "bundle": self.bundle,
            "scenario": self.route.scenario,
            "arm": self.route.arm,
            "score_type": self.score_type,
            "tied": self.tied,
            "results": orjson.Fragment(self.shown.as_json()),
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


def some_names(names: Iterable[str]) -> str:
    first = [repr(name[:NAME_CHARS]) for name in islice(names, NAMES_SHOWN + 1)]
    return ", ".join(first[:NAMES_SHOWN]) + (" and more" if len(first) > NAMES_SHOWN else "")
