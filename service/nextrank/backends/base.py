"""Defines the contract between the engine and a backend."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Event
from time import time as now
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.numeric.arrays import Bools, Floats, Times
from nextrank.schema.answers import ScoreType
from nextrank.schema.columns import Amounts, Items
from nextrank.schema.event_types import NegativeKind
from nextrank.schema.items import Attributes
from nextrank.schema.subject import Kind
from nextrank.telemetry.usage import Usage
from nextrank.text.table import TextTable

Needs = Literal["nothing", "text", "id", "id_or_text"]


@dataclass(slots=True)
class Query:
    """A query holds only items that the backend can use, and one or more distinct candidates."""

    history: Items  # oldest first
    candidates: Items  # in the order sent, unless the backend is `order_sensitive`
    history_times: Times  # NaN where absent
    history_types: Sequence[str | None] | None = None  # only those in `Traits.event_types`
    time: float = field(default_factory=now)  # the moment to rank for
    context: Attributes = field(default_factory=dict)
    user_id: str | None = None
    cache: bool = True
    explain: bool = False
    kind: Kind = "rerank"
    history_amounts: Amounts | None = None
    cart: Items | None = None  # a backend that does not read one finds it in the history
    search: str | None = None  # what the user typed
    search_embedding: Floats | None = None  # by the backend's `embeddings`
    # Set when the caller has left or the deadline has passed; long work checks it between chunks.
    abandoned: Event = field(default_factory=Event)


@dataclass(frozen=True, slots=True)
class Notice:
    """A notice becomes a warning in the response."""

    code: str
    message: str


NO_MATCH = Notice("no_match", "No candidate has a word of the query, so these are guesses.")


@dataclass(frozen=True, slots=True)
class Scores:
    values: NDArray[np.floating[Any]]  # one per candidate, in the query's order; higher is better
    warnings: Sequence[Notice] = ()
    usage: Usage | None = None
    model: str | None = None  # where a vendor says which model answered
    # These two are for `explain`. Each list in `per_candidate` follows the query's order, and the
    # engine restores the request's; `explanation` is passed on as it is.
    per_candidate: dict[str, list[Any]] = field(default_factory=dict)
    explanation: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Traits:
    score_type: ScoreType
    needs: Needs
    needs_history: bool = True
    order_sensitive: bool = False
    max_candidates: int | None = None
    # Language models and vendors are fallible: by default they get a fallback and a breaker.
    fallible: bool = False
    reads_order: bool = False  # it reads the candidates' order as the retriever's ranking
    reads_times: bool = False  # the engine then sorts a history by its times
    attributes: tuple[str, ...] = ()  # of items, the retriever's `score` among them
    event_types: tuple[str, ...] = ()  # those that training saw


class Backend(ABC):
    """Subclasses load what they need in `__init__`, and raise ConfigError if they cannot."""

    Settings: ClassVar[type[BackendSettings]] = BackendSettings
    traits: Traits
    model: str
    trained_items: int = 0  # it knows the ids of this many of the bundle's first rows
    # Rows that these tables lack are computed before the backend's turn, so no other request waits.
    slow_tables: Sequence[TextTable] = ()
    text_history: int = 0  # it looks up the text of this many of the latest history items
    embeddings: TextTable | None = None  # the engine embeds a search with this, off the event loop
    reads_cart: bool = False
    reads_search: bool = False
    is_personal: bool = True  # a user's return or dislike then counts against its item
    reads_repeats: bool = False  # it takes an item in the history as one that was bought
    learned_negatives: Mapping[NegativeKind, str] = {}  # a type of each kind that it can read
    forgiven_negatives: Collection[NegativeKind] = ()  # after the others, the item goes last
    user_attributes: Collection[str] = ()  # with one of these, it needs no history
    quick_candidates: int = 0  # it scores an ordinary query up to this size on the event loop

    def __init__(self, settings: BackendSettings, resources: Resources) -> None:
        self.settings = settings

    @abstractmethod
    async def score(self, query: Query) -> Scores:
        """Make one attempt. The engine owns retries and the deadline, and may cancel this."""

    def is_quick(self, query: Query) -> bool:
        most = self.quick_candidates
        return (
            len(query.candidates) <= most and len(query.history) <= 2 * most and not query.explain
        )

    def knows_user(self, user_id: str) -> bool:
        """Say whether this user can be served without a history."""
        return False

    def usable(self, items: Items) -> Bools:
        needs = self.traits.needs
        if needs == "nothing":
            return np.ones(len(items), np.bool_)
        if needs == "text":
            return items.has_text
        if needs == "id_or_text" and np.count_nonzero(items.has_text) == len(items.ids):
            return items.has_text
        known = (items.rows >= 0) & (items.rows < self.trained_items)
        return known if needs == "id" else known | items.has_text

    def stalled_s(self) -> float:
        """Return the seconds its worker has been busy without progress, which decide readiness."""
        return 0.0

    async def close(self) -> None:  # noqa: B027 (most backends hold nothing)
        """Release threads and connections."""
