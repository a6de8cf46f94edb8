"""Rules as the engine applies them. `parsing.parse_rules` makes them, and `+` joins two sets."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

Scalar = bool | int | float | str
# True equals 1 in Python, so a boolean is kept apart from the numbers by a tuple around it.
Key = int | float | str | tuple[bool]
Operator = Literal["in", "not_in", "lt", "lte", "gt", "gte", "exists"]
SEEN = ""  # no attribute has this name


def key_of(value: Scalar) -> Key:
    return (value,) if isinstance(value, bool) else value


class Condition(NamedTuple):
    attribute: str
    operator: Operator  # `eq` and `ne` are `in` and `not_in` with one value
    operand: frozenset[Key] | float | bool
    compares: frozenset[type]  # the types of value that could meet it; empty for any
    written_at: str  # such as "rules.filter.price.lte", for messages


class Period(NamedTuple):
    start: float = -math.inf
    stop: float = math.inf  # the first moment after it


ALWAYS = Period()


class Boost(NamedTuple):
    where: tuple[Condition, ...]
    by: float
    written_at: str
    period: Period = ALWAYS


class Pin(NamedTuple):
    id: str
    position: int
    written_at: str
    period: Period = ALWAYS


class Cap(NamedTuple):
    attribute: str
    most: int
    window: int | None
    written_at: str


@dataclass(frozen=True)
class Rules:
    filter: tuple[Condition, ...] = ()
    exclude: frozenset[str] = frozenset()
    exclude_seen: bool | frozenset[str] = False  # every event, or those of these types
    boost: tuple[Boost, ...] = ()
    pin: tuple[Pin, ...] = ()
    max_per: tuple[Cap, ...] = ()
    diversity: float = 0.0
    max_seen: tuple[Cap, ...] = ()  # each has SEEN as its attribute
    digest: int = field(default=0, compare=False)  # of their text, the same in every process

    def __add__(self, other: "Rules") -> "Rules":
        """Both sets hold: `other` can undo nothing, and its pins give way to these."""
        if not self or not other:
            return self or other
        mine, theirs = self.exclude_seen, other.exclude_seen
        if isinstance(mine, bool) or isinstance(theirs, bool):
            seen = True in (mine, theirs) or mine or theirs
        else:
            seen = mine | theirs
        return Rules(
            self.filter + other.filter,
            self.exclude | other.exclude,
            seen,
            self.boost + other.boost,
            self.pin + other.pin,
            self.max_per + other.max_per,
            max(self.diversity, other.diversity),
            self.max_seen + other.max_seen,
        )

    def at(self, time: float) -> "Rules":
        """Return the rules without the pins and the boosts whose dates leave out `time`."""
        if not self.are_dated:
            return self
        boosts = tuple(each for each in self.boost if each.period.start <= time < each.period.stop)
        pins = tuple(each for each in self.pin if each.period.start <= time < each.period.stop)
        return replace(self, boost=boosts, pin=pins)

    @cached_property
    def are_dated(self) -> bool:
        return any(rule.period != ALWAYS for rules in (self.boost, self.pin) for rule in rules)

    def __bool__(self) -> bool:
        return bool(self.filter or self.exclude or self.exclude_seen or self.reorder)

    @cached_property
    def reorder(self) -> bool:
        return bool(self.boost or self.pin or self.max_per or self.max_seen or self.diversity)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        return (*self.filter, *(condition for boost in self.boost for condition in boost.where))

    @cached_property
    def attributes(self) -> frozenset[str]:
        """The names that these rules read."""
        capped = (cap.attribute for cap in self.max_per)
        return frozenset((*(condition.attribute for condition in self.conditions), *capped))


NO_RULES = Rules()
