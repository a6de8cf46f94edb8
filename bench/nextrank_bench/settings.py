"""What a run is asked to do."""

from itertools import product
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field, NonNegativeInt, PositiveInt, model_validator

Protocol = Literal["natural", "paper", "catalog"]
Order = Literal["given", "canonical"]

CONTROLS = ("random", "retriever", "reversed")
SIMPLE_RULES = ("popularity", "trending", "buy-again", "recent")
PROTOCOL_ORDER: dict[Protocol, Order] = {
    "natural": "canonical",
    "paper": "given",
    "catalog": "canonical",
}
USUAL_K = [20, 50, 100, 200]

T = TypeVar("T")
Distinct = Annotated[
    list[T], Field(min_length=1), AfterValidator(lambda values: list(dict.fromkeys(values)))
]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class CasesSource(BaseModel, frozen=True):
    file: Path
    dataset: str
    retriever: str

    @classmethod
    def named(
        cls, file: Path, dataset: str | None = None, retriever: str | None = None
    ) -> "CasesSource":
        """Missing names come from `DATASET/cases/RETRIEVER.jsonl` or `DATASET/RETRIEVER.jsonl`."""
        folder = file.resolve().parent
        if folder.name == "cases":
            folder = folder.parent
        stem = Path(file.name.removesuffix(".gz")).stem
        return cls(
            file=file,
            dataset=dataset or folder.name or "data",
            retriever=retriever or ("external" if stem == "cases" else stem),
        )


class RunSettings(BaseModel):
    url: str
    cases: list[CasesSource] = Field(min_length=1)
    backends: Distinct[str] = []  # none: the service's default
    baselines: list[str] = []  # simple rules that join the comparison unasked
    scenarios: list[str] = []
    k: Annotated[Distinct[PositiveInt], AfterValidator(sorted)] = []  # none: to suit the cases
    whole_lists: bool = False  # K is the length of the longest
    events: list[Path] = []
    event_flags: list[str] = []
    live: bool = False
    protocol: Protocol = "natural"
    order: Order | None = None
    shuffles: int = Field(0, ge=0, le=20)
    users: PositiveInt | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    concurrency: int = Field(1, ge=1, le=256)
    warmup: NonNegativeInt = 3
    max_cost: Dollars | None = None
    timeout: float = Field(900, gt=0, le=86_400)

    @model_validator(mode="after")
    def _check_modes(self) -> Self:
        if self.live and not self.events:
            raise ValueError("--live needs --events, to post between the cases")
        if self.live and (self.concurrency > 1 or len(self.cases) > 1):
            raise ValueError("--live follows one order of time: one --cases, and --concurrency 1")
        if self.protocol == "catalog" and (self.shuffles or self.whole_lists):
            raise ValueError("--protocol catalog sends no lists, so no --shuffles and no --k all")
        return self

    @property
    def judges_lists(self) -> bool:
        return bool(self.scenarios) or self.protocol == "catalog"

    @property
    def names(self) -> list[str]:
        return [*self.backends, *self.baselines]

    @property
    def methods(self) -> list[tuple[str, str | None]]:
        """Each backend alone, then under each scenario."""
        alone = [(name, None) for name in self.names]
        return [*alone, *product(self.backends, self.scenarios)]

    @property
    def orders(self) -> list[Order]:
        """The first is the one that quality is reported under."""
        if self.order:
            return [self.order]
        usual = PROTOCOL_ORDER[self.protocol]
        other: Order = "given" if usual == "canonical" else "canonical"
        return [usual, other] if self.shuffles else [usual]
