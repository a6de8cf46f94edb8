"""Defines the routes that keep scenarios in the live state, over those of the config."""

import asyncio
from time import time as now
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request
from pydantic import BaseModel, Field

from nextrank.api.schemas import ScenarioInfo
from nextrank.engine.engine import Engine
from nextrank.engine.parsing import decode
from nextrank.engine.retrieving import rulebook
from nextrank.errors import ConfigError, NotFoundError, OutdatedError, RequestError
from nextrank.experiments.scenarios import Scenario, ScenarioSettings, shares_of
from nextrank.live.scenarios import ScenarioVersion, latest_versions

MOST_SCENARIOS, LONGEST_NAME, VERSIONS_SHOWN = 200, 100, 50
READ_ONLY = ("name", "source", "time", "versions")  # so that what GET gave can be sent back
BASED_ON = "The version that the change is based on, which is 0 for a new scenario."
EXAMPLE = {"rules": {"exclude_seen": True}, "top_n": 12}

Name = Annotated[
    str, Path(min_length=1, max_length=LONGEST_NAME, openapi_examples={"sale": {"value": "sale"}})
]


class EarlierVersion(BaseModel):
    version: int
    time: float | None
    settings: dict[str, Any] | None = Field(description="Null for a deletion.")


class CurrentScenario(ScenarioInfo):
    source: Literal["config", "live"]
    version: int = Field(description="0 until it is first changed here.")
    time: float | None


class ScenarioHistory(CurrentScenario):
    versions: list[EarlierVersion] = Field(description="Newest first. The config's is version 0.")


class ScenarioList(BaseModel):
    scenarios: list[CurrentScenario]


class ScenarioDeleted(BaseModel):
    deleted: str


def scenario_routes(engine: Engine) -> APIRouter:
    live, scenarios = engine.live, engine.scenarios
    router = APIRouter(generate_unique_id_function=lambda route: route.name)

    async def versions_of(name: str) -> list[ScenarioVersion]:
        """Read the store itself, since this worker may not have the newest version yet."""
        if not live.is_on:
            return []
        return await asyncio.to_thread(latest_versions, live.store, name, VERSIONS_SHOWN)

    def in_config(name: str) -> dict[str, Any] | None:
        return found.settings.model_dump() if (found := scenarios.in_config.get(name)) else None

    def current(name: str, latest: ScenarioVersion | None) -> dict[str, Any] | None:
        is_live = bool(latest and latest.settings is not None)
        if (settings := latest.settings if latest and is_live else in_config(name)) is None:
            return None
        version, time = (latest.version, latest.time) if latest else (0, None)
        source = "live" if is_live else "config"
        return {**settings, "name": name, "source": source, "version": version, "time": time}

    def history(name: str, versions: list[ScenarioVersion]) -> ScenarioHistory:
        if (found := current(name, next(iter(versions), None))) is None:
            raise NotFoundError(scenarios.why_unknown(name), code="unknown_scenario")
        listed = [EarlierVersion.model_validate(each, from_attributes=True) for each in versions]
        if (settings := in_config(name)) is not None:
            listed.append(EarlierVersion(version=0, time=None, settings=settings))
        return ScenarioHistory(**found, versions=listed)

    async def change(name: str, to: Scenario | None, based_on: object) -> list[ScenarioVersion]:
        versions = await asyncio.to_thread(latest_versions, live.store, name, VERSIONS_SHOWN)
        latest = next(iter(versions), None)
        number, before = latest.version if latest else 0, current(name, latest)
        if before is None and to is None:
            raise NotFoundError(scenarios.why_unknown(name), code="unknown_scenario")
        if before is None and len(scenarios.by_name) >= MOST_SCENARIOS:
            raise RequestError(f"There may be up to {MOST_SCENARIOS} scenarios. Delete one first.")
        settings = to.settings.model_dump() if to else None
        version = ScenarioVersion(
            name, number + 1, now(), settings, _test_version(to, before, latest)
        )
        is_current = based_on in (None, number) or (based_on == 0 and before is None)
        if not (is_current and await live.add_scenario(version)):
            raise OutdatedError(
                "Someone else has changed this scenario meanwhile, so nothing was changed. Read it "
                "again, and make your change to that version."
            )
        return [version, *versions][:VERSIONS_SHOWN]

    @router.get("/scenarios")
    async def list_scenarios() -> ScenarioList:
        """Every scenario as it holds now."""
        found = (current(name, (live.scenarios() or {}).get(name)) for name in scenarios.by_name)
        return ScenarioList.model_validate({"scenarios": list(filter(None, found))})

    @router.get("/scenarios/{name:any_id}")
    async def get_scenario(name: Name) -> ScenarioHistory:
        """A scenario with its earlier versions."""
        return history(name, await versions_of(name))

    @router.put("/scenarios/{name:any_id}", openapi_extra=_request_body())
    async def put_scenario(name: Name, request: Request) -> ScenarioHistory:
        """Replaces all of a scenario's settings. Every worker has them within a second."""
        if not (name.isprintable() and name == name.strip() and name.strip(".")):
            raise RequestError(
                "A scenario's name is printable, more than dots, with no space at either end."
            )
        if not isinstance(sent := decode(await request.body()), dict):
            raise RequestError("The body must be an object that holds the scenario's settings.")
        if type(based_on := sent.pop("version", None)) not in (int, type(None)):
            raise RequestError(f"`version` must be a whole number. {BASED_ON}")
        try:
            scenario = scenarios.make(name, {k: v for k, v in sent.items() if k not in READ_ONLY})
        except ConfigError as error:
            raise RequestError(str(error)) from None
        rulebook(engine.resources).check(scenario.rules)
        return history(name, await change(name, scenario, based_on))

    @router.delete("/scenarios/{name:any_id}")
    async def delete_scenario(
        name: Name, version: Annotated[int | None, Query(description=BASED_ON)] = None
    ) -> ScenarioDeleted:
        """Removes a live scenario. The config's scenario of that name, if any, holds again."""
        await change(name, None, version)
        return ScenarioDeleted(deleted=name)

    return router


def _test_version(
    scenario: Scenario | None, before: dict[str, Any] | None, latest: ScenarioVersion | None
) -> int:
    """Return the version in which a scenario's test began. A change of rules does not end one."""
    if scenario is None or len(scenario.shares) < 2:
        return 0
    test = scenario.settings.goal, scenario.shares
    if before is not None and (before.get("goal"), shares_of(before["split"])) == test:
        return latest.test_version if latest else 0
    return latest.version + 1 if latest else 1


def _request_body() -> dict[str, Any]:
    schema = ScenarioSettings.model_json_schema()
    by_attribute = schema.pop("$defs")["ByAttribute"]
    schema["properties"]["objective"] = {"anyOf": [{"enum": ["value", None]}, by_attribute]}
    schema["properties"]["version"] = {"type": "integer", "description": BASED_ON}
    content = {"application/json": {"schema": schema, "example": EXAMPLE}}
    return {"requestBody": {"required": True, "content": content}}
