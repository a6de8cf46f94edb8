"""What a results folder holds. `store` reads and writes it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from nextrank_bench.metrics import Span
from nextrank_bench.service import ServiceInfo
from nextrank_bench.settings import CasesSource, Order, RunSettings

FORMAT_VERSION = 2

Row = dict[str, Any]
Status = Literal["complete", "interrupted", "max_cost", "stopped"]
PopularitySource = Literal["target_popularity", "events", "histories"]
ListSource = Literal["caller", "nextrank", "none"]  # whose retriever made the lists


class CasesInfo(CasesSource, frozen=True):
    """Counts are over the whole file."""

    fingerprint: str
    users: int
    cases: int
    repeat_targets: int  # cases with a target in their history
    without_target: int = 0
    without_events: int = 0  # their user has no earlier event in `--events`
    unknown_histories: int = 0  # left to the service
    partly_shown: int = 0
    targets: int = 0
    targets_not_retrieved: int = 0
    popularity_source: PopularitySource
    coverage: dict[int, float]  # by K
    list_source: ListSource = "caller"
    bundle_retriever: str | None = None  # the bundle's model that made the lists


class Summary(BaseModel):
    format_version: int = FORMAT_VERSION
    started: str
    status: Status = "interrupted"  # until the run says otherwise, as it may be killed
    settings: RunSettings
    service: ServiceInfo
    possibly_leaked: bool
    leak: str | None = None  # why
    events_fingerprint: str | None = None
    cases: list[CasesInfo]
    cost_usd: float = 0
    rows: list[Row] = []
    verdicts: list[Row] = []  # at any latency
    scenarios: list[Row] = []


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    retriever_rank: PositiveInt | None = None
    popularity: int
    repeat: bool = False  # it is also in the history


@dataclass(frozen=True, slots=True, kw_only=True)
class AboutCase:
    cases: int = 0  # a place in `Summary.cases`
    user: str
    case: str | None = None  # where the user's id alone does not name it

    @property
    def key(self) -> str:
        return self.case or self.user


@dataclass(frozen=True, slots=True, kw_only=True)
class Replayed(AboutCase):
    """What the controls and slices need of a case, so that a report needs no cases file."""

    line: int | None = None
    time: float | None = None
    k: tuple[int, ...]  # the sizes that it was chosen for
    question: str
    history_length: int | None
    targets: tuple[Target, ...]  # in the retriever's order
    retrieved: NonNegativeInt
    new_to_user: float | None = None  # the share of the retriever's top 10 not in the history

    @property
    def cluster(self) -> str:
        return self.user or self.key

    @property
    def repeat(self) -> bool:
        return any(target.repeat for target in self.targets)

    @property
    def retriever_ranks(self) -> list[int]:
        return [target.retriever_rank for target in self.targets if target.retriever_rank]


class Cell(NamedTuple):
    """The requests that differ only in their case."""

    cases: int
    backend: str
    k: int
    order: Order
    shuffle: int = 0
    rerun: bool = False
    scenario: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Record(AboutCase):
    """One request."""

    backend: str
    scenario: str | None = None
    k: int
    order: Order
    shuffle: int = 0
    rerun: bool = False
    rank: PositiveInt | None = None  # of a lone target, if it was returned
    tie: Span | None = None
    ranks: tuple[PositiveInt | None, ...] = ()  # of several targets, in the retriever's order
    ties: tuple[Span | None, ...] = ()
    removed: int = 0  # candidates that rules took out
    top: tuple[str, ...] = ()  # with the next two, only where lists are judged as a whole
    variety: float | None = None
    novelty_bits: float | None = None
    new_to_user: float | None = None  # the share of the top 10 not in the history
    ms: float
    backend_ms: float | None = None
    retries_ms: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    model: str | None = None  # where it is not the one that `/backends` listed
    warnings: tuple[str, ...] = ()
    warmup: bool = False
    error: str | None = None
    detail: str | None = None

    @property
    def cell(self) -> Cell:
        return Cell(
            self.cases, self.backend, self.k, self.order, self.shuffle, self.rerun, self.scenario
        )

    @property
    def target_ranks(self) -> tuple[int | None, ...]:
        return self.ranks or (self.rank,)

    @property
    def target_ties(self) -> tuple[Span | None, ...]:
        """Empty unless some target shares its score."""
        return (self.tie,) if self.tie else self.ties


@dataclass(eq=False)
class Run:
    folder: Path
    summary: Summary
    replayed: list[Replayed]
    records: dict[Cell, dict[str, Record]] = field(default_factory=dict)  # each case's latest
    cost_usd: float = 0  # of every attempt
    answered_by: dict[str, str] = field(default_factory=dict)  # where a vendor named its model
    errors: dict[Cell, dict[str, str]] = field(default_factory=dict)  # even if answered since

    def add(self, record: Record) -> None:
        self.records.setdefault(record.cell, {})[record.key] = record
        self.cost_usd += record.cost_usd or 0
        if record.error:
            self.errors.setdefault(record.cell, {})[record.key] = record.error
        if record.model and not record.error:
            self.answered_by[record.backend] = record.model

    def model(self, backend: str) -> str | None:
        return self.answered_by.get(backend) or self.summary.service.backend(backend).model

    def identity(self, backend: str) -> str:
        return self.summary.service.identity(backend, self.model(backend))

    def answers(self, cell: Cell) -> dict[str, Record]:
        return {key: r for key, r in self.records.get(cell, {}).items() if r.error is None}

    def chosen(self, cases: int, k: int) -> dict[str, Replayed]:
        return {case.key: case for case in self.replayed if case.cases == cases and k in case.k}
