"""What the engine is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from nextrank.backends.base import Notice, ScoreType
from nextrank.schema.items import ItemText
from nextrank.usage import Usage

Order = Literal["canonical", "given"]
Reason = Literal["deadline", "overloaded", "circuit_open", "error", "no_history"]


class InlineItem(NamedTuple):
    id: str
    text: ItemText
    ignored_keys: tuple[str, ...] = ()


Entry = str | int | InlineItem


@dataclass(slots=True)
class Request:
    history: Sequence[Entry]
    candidates: Sequence[Entry]
    backend: str | None = None
    top_n: int | None = None
    user_id: str | None = None
    deadline_ms: float | None = None
    fallback: bool = True
    order: Order = "canonical"
    cache: bool = True
    explain: bool = False


@dataclass(slots=True)
class Spent:
    """Time and tokens so far. The caller holds it, as a request that fails has costs too."""

    started: float  # by time.perf_counter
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
    score_type: ScoreType
    tied: int
    results: list[dict[str, Any]]
    fallback: Fallback | None
    warnings: list[Notice]
    explanation: dict[str, Any] | None
