"""Reads scenarios, from the config or the live state, and gives each request its route."""

from collections.abc import Callable, Collection, Iterator, Mapping
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple, Self

from msgspec import to_builtins
from pydantic import BaseModel, ConfigDict, Field, model_validator

from nextrank.backends.base import Notice
from nextrank.errors import ConfigError, RequestError
from nextrank.experiments.splits import Split
from nextrank.live.scenarios import ScenarioVersion
from nextrank.live.stores.base import StoreError
from nextrank.outcomes.served import HOLDOUT, LEAST_GAIN, Goal, Plan
from nextrank.rules.model import NO_RULES, Rules
from nextrank.rules.parsing import parse_rules
from nextrank.schema.objective import Objective, SentObjective, read_objective
from nextrank.settings import validated
from nextrank.telemetry.logs import logger
from nextrank.text.messages import NAME_CHARS, some_names, suggestion

Versions = Mapping[str, ScenarioVersion]


class ScenarioSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, strict=True)

    backend: str | None = None
    split: dict[str, Annotated[float, Field(ge=0, le=1e9)]] | None = None
    shadow: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    rules: dict[str, Any] = {}
    objective: SentObjective | None = None
    top_n: Annotated[int, Field(ge=1, le=1000)] | None = None
    goal: Goal | None = None  # these two are for the split's test
    gain: Annotated[float, Field(ge=LEAST_GAIN, le=1)] | None = None

    @model_validator(mode="after")
    def _has_one_way_to_answer(self) -> Self:
        if self.split is not None and self.backend is not None:
            raise ValueError("give it a `backend` or a `split`, not both")
        if self.split is not None and not any(self.split.values()):
            raise ValueError("its `split` needs a backend with a share above 0")
        return self


class Route(NamedTuple):
    scenario: str | None = None
    backend: str | None = None  # None: the service's default
    arm: str | None = None  # None: the request is no part of an experiment
    split: Mapping[str, float] | None = None  # with an arm: the shares, which add up to 1
    rules: Rules = NO_RULES
    shadow: Mapping[str, float] = MappingProxyType({})
    warnings: tuple[Notice, ...] = ()
    objective: Objective | None = None  # these two hold unless the request has its own
    top_n: int | None = None
    test: Mapping[str, Any] | None = None  # the scenario's `Plan`, for the log
    is_personal: bool = True


NO_ROUTE = Route()


class Scenario:
    def __init__(self, name: str, table: Mapping[str, Any], test_version: int = 0) -> None:
        """`test_version` is the version of the scenario in which its test began."""
        self.settings = settings = validated(ScenarioSettings, table, f"scenarios.{name}.")
        try:
            self.rules = parse_rules(settings.rules, f"scenarios.{name}.rules")
            objective = read_objective(settings.objective)
        except (RequestError, ValueError) as error:
            raise ConfigError(str(error)) from None
        self.fault: str | None = None  # why it stands in for a live one that cannot be served
        self.shares = shares = shares_of(settings.split)
        self.plan = Plan(test_version, settings.goal, settings.gain) if len(shares) > 1 else Plan()
        self._plain = plain = Route(
            name,
            rules=self.rules,
            shadow=settings.shadow,
            objective=objective,
            top_n=settings.top_n,
            test=to_builtins(self.plan),
        )
        self._split = Split(name, settings.split or {})
        self._arms = {arm: _to(arm, plain)._replace(arm=arm, split=shares) for arm in shares}
        self._anonymous = _to(settings.backend, plain)
        if first := min(shares, key=lambda arm: arm == HOLDOUT, default=None):
            message = (
                f"A split needs a `user_id` or an `anonymous_id`, so {first} answered, outside the "
                "experiment."
            )
            self._anonymous = _to(first, plain)._replace(warnings=(Notice("no_arm", message),))

    def route(self, backend: str | None, user_id: str | None) -> Route:
        if backend is not None:
            return _to(backend, self._plain)
        if user_id and self._arms:
            return self._arms[self._split.arm(user_id)]
        return self._anonymous

    def links(self) -> Iterator[tuple[str, str]]:
        """Yield each setting that names a backend, with that backend."""
        if self.settings.backend not in (None, HOLDOUT):
            yield "backend", str(self.settings.backend)
        yield from ((f"split.{arm}", arm) for arm in self.settings.split or () if arm != HOLDOUT)
        yield from ((f"shadow.{name}", name) for name in self.settings.shadow)


class Scenarios:
    """Holds the config's scenarios, and over them those of the live state."""

    def __init__(self, tables: Mapping[str, Mapping[str, Any]]) -> None:
        self.in_config = {name: Scenario(name, table) for name, table in tables.items()}
        self.backends = {
            f"scenarios.{name}.{setting}": backend
            for name, scenario in self.in_config.items()
            for setting, backend in scenario.links()
        }
        self._by_name = self.in_config
        self._versions: Versions | None = {}
        self._latest: Callable[[], Versions | None] = lambda: self._versions
        self._loaded: Collection[str] = ()
        self._made: dict[str, tuple[ScenarioVersion, Scenario]] = {}

    def follow(self, latest: Callable[[], Versions | None], loaded: Collection[str]) -> None:
        """Take live scenarios from `latest`. They may name the backends in `loaded`."""
        self._latest, self._loaded = latest, loaded

    @property
    def by_name(self) -> Mapping[str, Scenario]:
        if (versions := self._latest()) is not self._versions:
            self._take(versions)
        return self._by_name

    def make(self, name: str, table: Mapping[str, Any], test_version: int = 0) -> Scenario:
        """Return a live scenario, or raise ConfigError if this worker cannot serve it."""
        scenario = Scenario(name, table, test_version)
        for setting, backend in scenario.links():
            if backend not in self._loaded:
                raise ConfigError(
                    f"`scenarios.{name}.{setting[:NAME_CHARS]}` names the backend "
                    f"{some_names([backend])}, which is not on. This service has: "
                    f"{', '.join(self._loaded)}."
                )
        return scenario

    def route(self, name: str | None, backend: str | None, user_id: str | None) -> Route:
        if name is None:
            return NO_ROUTE if backend is None else _to(backend, NO_ROUTE)
        if scenario := self.by_name.get(name):
            return scenario.route(backend, user_id)
        if self._versions is None:  # it may be a live one
            raise StoreError
        raise RequestError(self.why_unknown(name), code="unknown_scenario")

    def why_unknown(self, name: str) -> str:
        shown, known = name[:NAME_CHARS], list(self.by_name)
        hint = suggestion(shown, known) or f" This service has: {', '.join(known) or 'none'}."
        return f"There is no `scenario` {shown!r}.{hint}"

    def faults(self) -> dict[str, str]:
        """Say why each live scenario that cannot be served as it was stored cannot."""
        return {name: each.fault for name, each in self.by_name.items() if each.fault}

    def describe(self) -> list[dict[str, Any]]:
        return [{"name": name, **each.settings.model_dump()} for name, each in self.by_name.items()]

    def _take(self, versions: Versions | None) -> None:
        made = {}
        for name, version in (versions or {}).items():
            if name in self._made and self._made[name][0] == version:
                made[name] = self._made[name]
            elif version.settings is not None:
                made[name] = version, self._servable(version, version.settings)
        self._by_name = self.in_config | {name: each for name, (_, each) in made.items()}
        self._versions, self._made = versions, made

    def _servable(self, version: ScenarioVersion, table: Mapping[str, Any]) -> Scenario:
        """Keep a scenario's rules even if a backend that it names has since been turned off."""
        try:
            return self.make(version.name, table, version.test_version)
        except ConfigError as error:
            logger.warning("The default backend serves a live scenario, since %s", error)
            kept = table.keys() & {"rules", "objective", "top_n"}
            stand_in = Scenario(version.name, {key: table[key] for key in kept})
            stand_in.fault = str(error)
            return stand_in


def shares_of(weights: Mapping[str, float] | None) -> dict[str, float]:
    total = sum((weights or {}).values())
    return {arm: weight / total for arm, weight in (weights or {}).items() if weight}


def _to(backend: str | None, route: Route) -> Route:
    if backend == HOLDOUT:
        return route._replace(is_personal=False)
    return route._replace(backend=backend)
