"""Declares the fields of a logged ranking that the sums read. Older rows lack some of them."""

from typing import Literal

from msgspec import Struct

Goal = Literal["clicks", "orders", "revenue"]
Measure = Literal[Goal, "conversions"]  # the online report can count other events as orders are
GOALS: tuple[Goal, ...] = ("clicks", "orders", "revenue")
DEFAULT_GOAL: Goal = "clicks"
DEFAULT_GAIN, LEAST_GAIN = 0.1, 0.001
HOLDOUT = "no-personalisation"  # the arm whose users are ranked as first-time visitors


class Plan(Struct, frozen=True, omit_defaults=True):
    """Says what a scenario was testing. Without a split, it has no `version`."""

    version: int | None = None  # of the scenario in which the test began; the config's is 0
    goal: Goal | None = None
    gain: float | None = None


class Served(Struct, gc=False):
    ranking_id: str
    time: float
    shown: list[str]
    user_id: str | None = None
    anonymous_id: str | None = None
    scenario: str | None = None
    query: str | None = None
    no_match: bool = False
    arm: str | None = None
    split: dict[str, float] | None = None
    test: Plan | None = None
    bundle: str | None = None
    fallback: str | None = None
    latency_ms: float | None = None
    cost_usd: float | None = None
    shadow_of: str | None = None
