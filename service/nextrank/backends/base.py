"""The contract between the engine and a backend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.schema.items import Item
from nextrank.usage import Usage

ScoreType = Literal["probability", "choice_probability", "score", "rank"]
Needs = Literal["nothing", "text", "id", "id_or_text"]


@dataclass(frozen=True, slots=True)
class Query:
    """Holds only items that the backend can use, and at least one candidate, each id once."""

    history: Sequence[Item]  # oldest first
    candidates: Sequence[Item]
    user_id: str | None = None
    cache: bool = True
    explain: bool = False
    # Set when the caller has left or the deadline has passed; long work checks it between chunks.
    abandoned: Event = field(default_factory=Event)


@dataclass(frozen=True, slots=True)
class Notice:
    """A warning in the response."""

    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Scores:
    values: NDArray[np.floating[Any]]  # one per candidate, in the query's order; higher is better
    warnings: Sequence[Notice] = ()
    usage: Usage | None = None
    model: str | None = None  # where a vendor says which model answered
    # With `explain`. Each list in `per_candidate` follows the query's order, and the engine puts
    # it back into the request's; `explanation` is passed on as it is.
    per_candidate: dict[str, list[Any]] = field(default_factory=dict)
    explanation: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Traits:
    score_type: ScoreType
    needs: Needs
    needs_history: bool = True
    order_sensitive: bool = False
    max_candidates: int | None = None
    # A language model or a vendor: it gets a fallback and a breaker unless configured otherwise.
    fallible: bool = False


class Backend(ABC):
    """Subclasses load what they need in `__init__`, and raise ConfigError if they cannot."""

    Settings: ClassVar[type[BackendSettings]] = BackendSettings
    traits: Traits
    model: str

    def __init__(self, settings: BackendSettings, resources: Resources) -> None:
        self.settings = settings

    @abstractmethod
    async def score(self, query: Query) -> Scores:
        """One attempt. The engine owns retries and the deadline, and cancels this to stop it."""

    def knows_id(self, item: Item) -> bool:
        return False

    def knows_user(self, user_id: str) -> bool:
        """Whether this user can be served without a history."""
        return False

    def usable(self, items: Sequence[Item]) -> list[bool]:
        match self.traits.needs:
            case "nothing":
                return [True] * len(items)
            case "text":
                return [item.has_text for item in items]
            case "id":
                return [self.knows_id(item) for item in items]
            case "id_or_text":
                return [item.has_text or self.knows_id(item) for item in items]

    def stalled_s(self) -> float:
        """How long its worker has been busy without making progress; readiness follows this."""
        return 0.0

    async def close(self) -> None:  # noqa: B027 (most backends hold nothing)
        """Releases threads and connections."""
