"""The `[scenarios.NAME]` tables, and the route that each gives a request."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from nextrank.backends.base import Notice
from nextrank.errors import ConfigError, RequestError
from nextrank.experiments.splits import Split
from nextrank.rules.model import NO_RULES, Rules
from nextrank.rules.parsing import parse_rules
from nextrank.schema.objective import Objective, SentObjective, read_objective
from nextrank.settings import validated
from nextrank.text.messages import NAME_CHARS, suggestion


class ScenarioSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, strict=True)

    backend: str | None = None
    split: dict[str, Annotated[float, Field(ge=0, le=1e9)]] | None = None
    shadow: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    rules: dict[str, Any] = {}
    objective: SentObjective | None = None
    top_n: Annotated[int, Field(ge=1, le=1000)] | None = None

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


NO_ROUTE = Route()


class Scenario:
    def __init__(self, name: str, table: Mapping[str, Any]) -> None:
        self.settings = settings = validated(ScenarioSettings, table, f"scenarios.{name}.")
        try:
            self.rules = parse_rules(settings.rules, f"scenarios.{name}.rules")
            objective = read_objective(settings.objective)
        except (RequestError, ValueError) as error:
            raise ConfigError(str(error)) from None
        plain = Route(name, settings.backend, None, None, self.rules, settings.shadow)
        self._plain = plain = plain._replace(objective=objective, top_n=settings.top_n)
        weights = settings.split or {}
        shares = {arm: weight / sum(weights.values()) for arm, weight in weights.items() if weight}
        self._split = Split(name, weights)
        self._arms = {arm: plain._replace(backend=arm, arm=arm, split=shares) for arm in shares}
        self._anonymous = plain
        if first := next(iter(shares), None):
            message = (
                f"A split needs a `user_id` or an `anonymous_id`, so {first} answered, outside the "
                "experiment."
            )
            self._anonymous = plain._replace(backend=first, warnings=(Notice("no_arm", message),))

    def route(self, backend: str | None, user_id: str | None) -> Route:
        if backend is not None:
            return self._plain._replace(backend=backend)
        if user_id and self._arms:
            return self._arms[self._split.arm(user_id)]
        return self._anonymous

    def links(self) -> Iterator[tuple[str, str]]:
        """Each setting that names a backend, with that backend."""
        if self.settings.backend is not None:
            yield "backend", self.settings.backend
        yield from ((f"split.{arm}", arm) for arm in self.settings.split or ())
        yield from ((f"shadow.{name}", name) for name in self.settings.shadow)


class Scenarios:
    def __init__(self, tables: Mapping[str, Mapping[str, Any]]) -> None:
        self.by_name = {name: Scenario(name, table) for name, table in tables.items()}
        self.backends = {
            f"scenarios.{name}.{setting}": backend
            for name, scenario in self.by_name.items()
            for setting, backend in scenario.links()
        }

    def route(self, name: str | None, backend: str | None, user_id: str | None) -> Route:
        if name is None:
            return NO_ROUTE if backend is None else Route(backend=backend)
        if name not in self.by_name:
            shown, known = name[:NAME_CHARS], list(self.by_name)
            hint = suggestion(shown, known) or f" This service has: {', '.join(known) or 'none'}."
            raise RequestError(f"There is no `scenario` {shown!r}.{hint}", code="unknown_scenario")
        return self.by_name[name].route(backend, user_id)

    def describe(self) -> list[dict[str, Any]]:
        return [{"name": name, **each.settings.model_dump()} for name, each in self.by_name.items()]
