"""Declares the responses of the routes that show what rankings led to."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from nextrank.outcomes.decision import Finding
from nextrank.outcomes.served import Goal


class TotalFigures(BaseModel):
    rankings: int
    clicks: int = Field(description="They count on the day of their ranking.")
    orders: int = Field(description="Each attributed order counts in one scenario.")
    money: float = Field(description="Attributed, and before returns. It is not extra money.")
    fallbacks: int
    without_history: int = Field(description="Fallbacks for a visitor who had no history.")
    p50_ms: float | None
    p99_ms: float | None


class ScenarioFigures(TotalFigures):
    scenario: str | None = Field(description="Null for requests that named none.")
    users: int = Field(description="Each counts once a day.")


class DayFigures(ScenarioFigures):
    day: date


class ShopFigures(BaseModel):
    """These count all that arrived, attributed or not."""

    events: int
    orders: int
    money: float


class ItemFigures(BaseModel):
    id: str
    title: str
    shown: int
    clicks: int
    bought: int = Field(description="Attributed order lines.")
    money: float


class EmptySearch(BaseModel):
    query: str
    searches: int
    no_results: int = Field(description="Searches that returned no item, or only guesses.")


class CatalogShown(BaseModel):
    size: int
    shown: int


class Stats(BaseModel):
    from_: date = Field(alias="from")
    until: date
    days: list[DayFigures]
    scenarios: list[ScenarioFigures]
    total: TotalFigures
    shop: ShopFigures
    most_shown: list[ItemFigures]
    most_bought: list[ItemFigures]
    empty_searches: list[EmptySearch]
    catalog: CatalogShown
    items_from: date | None = Field(description="Set if earlier days' items are no longer kept.")


class Trouble(BaseModel):
    code: str
    message: str


class TroubleList(BaseModel):
    problems: list[Trouble]
    has_rankings: bool
    has_events: bool


class GoalFigures(BaseModel):
    total: float
    per_user: float | None = Field(description="With the largest users capped, as for the lift.")
    lift: float | None = Field(description="Over the control. 0.1 is 10% more.")
    low: float | None
    high: float | None


class ArmFigures(BaseModel):
    arm: str
    share_set: float
    share_seen: float
    users: int
    rankings: int
    clicks: GoalFigures
    orders: GoalFigures
    revenue: GoalFigures
    fallback_share: float | None
    failure_share: float | None = Field(description="Fallbacks, but for those without a history.")
    p50_ms: float | None
    p99_ms: float | None
    cost_usd: float
    models: list[str]


class JudgedTest(BaseModel):
    scenario: str
    running: bool
    goal: Goal
    gain: float
    control: str
    action: Literal["ship", "wait", "stop"]
    days: int | None = Field(description="How long to wait.")
    outcome: Finding
    best: str | None
    harmful: list[str]
    headline: str
    reasons: list[str]
    cautions: list[str]
    from_: str | None = Field(alias="from")
    to: str | None
    users: int
    users_needed: int | None
    arms: list[ArmFigures]


class JudgedTests(BaseModel):
    tests: list[JudgedTest]
