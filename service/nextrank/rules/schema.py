"""Rules as requests and scenarios spell them, with their size limits."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from nextrank.rules.model import Scalar

MAX_BYTES = 512 * 1024
MAX_CONDITIONS = 100  # in the filter and the boosts together; each operator is one
MAX_VALUES = 1_000
MAX_EXCLUDED = 10_000
MAX_EVENT_TYPES = 32
MAX_BOOSTS = 32
MAX_PINS = 100
MAX_CAPS = 8
MAX_FACTOR = 1e6
MAX_PLACE = 10**9


class RuleModel(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


def _at_most(count: int) -> Any:
    return Field(max_length=count, fail_fast=True)


class Operators(RuleModel):
    """All that are given must hold."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 1})

    # The defaults only make the keys optional: an operator that was not sent is never read.
    eq: Scalar = Field(default_factory=str)
    ne: Scalar = Field(default_factory=str)
    lt: float = Field(default_factory=float)
    lte: float = Field(default_factory=float)
    gt: float = Field(default_factory=float)
    gte: float = Field(default_factory=float)
    in_: Annotated[list[Scalar], _at_most(MAX_VALUES)] = Field(default_factory=list, alias="in")
    not_in: Annotated[list[Scalar], _at_most(MAX_VALUES)] = Field(default_factory=list)
    exists: bool = Field(default_factory=bool)


Conditions = Annotated[
    dict[
        str,
        Annotated[
            Annotated[Operators, Tag("operators")] | Annotated[Scalar, Tag("value")],
            Discriminator(lambda sent: "operators" if isinstance(sent, dict) else "value"),
        ],
    ],
    Field(max_length=MAX_CONDITIONS),
]
Place = Annotated[int, Field(ge=1, le=MAX_PLACE)]


class DatedRule(RuleModel):
    from_: str | float | None = Field(None, alias="from", description="It holds from then on.")
    until: str | float | None = Field(None, description="It ends then, or with that whole day.")


class BoostRule(DatedRule):
    """Divides the place of the items that meet `where`: 2 halves it, and 0.5 doubles it."""

    where: Conditions
    by: float = Field(ge=1 / MAX_FACTOR, le=MAX_FACTOR)


class PinRule(DatedRule):
    """Places a candidate that was not removed. Positions count from 1."""

    id: str | int
    position: Place


class CapRule(RuleModel):
    """At most `count` items with one value in any `window` places in a row, or in the list."""

    attribute: str
    count: Place
    window: Place | None = None


class SeenRule(RuleModel):
    """At most `count` of the history's items in any `window` places in a row, or in the list."""

    count: Annotated[int, Field(ge=0, le=MAX_PLACE)]
    window: Place | None = None


class RulesSchema(RuleModel):
    """Business rules. They add to the scenario's."""

    filter: Conditions | None = Field(None, description="Keep the items that meet all of these.")
    exclude: Annotated[list[str | int], _at_most(MAX_EXCLUDED)] | None = None
    exclude_seen: bool | Annotated[list[str], _at_most(MAX_EVENT_TYPES)] | None = Field(
        None, description="Remove the history's items: all, or those with these event types."
    )
    boost: Annotated[list[BoostRule], _at_most(MAX_BOOSTS)] | None = None
    pin: Annotated[list[PinRule], _at_most(MAX_PINS)] | None = None
    max_per: Annotated[list[CapRule], _at_most(MAX_CAPS)] | None = None
    max_seen: SeenRule | None = None
    diversity: float | None = Field(None, ge=0, le=1, description="Trades rank for variety.")
