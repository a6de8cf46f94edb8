"""Defines the routes that show what rankings led to. They read sums, and never the logs."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from functools import partial
from time import time as now
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query

from nextrank.api.outcome_schemas import JudgedTests, Stats, TroubleList
from nextrank.api.troubles import find_troubles
from nextrank.engine.engine import Engine
from nextrank.errors import RequestError
from nextrank.experiments.scenarios import Scenario
from nextrank.live.progress import first_item_day, read_progress
from nextrank.live.sheets import read_sheet
from nextrank.live.stores.base import Store
from nextrank.outcomes import figures
from nextrank.outcomes.ab_tests import AbTest
from nextrank.outcomes.figures import EPOCH, Row, date_of
from nextrank.outcomes.sums import Sheet, day_of, day_sheet, items_sheet, sheet_of_test
from nextrank.outcomes.verdict import judge
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries

USUAL_DAYS, MOST_DAYS = 7, 366

Read = TypeVar("Read")


def outcome_routes(engine: Engine) -> APIRouter:
    router = APIRouter(generate_unique_id_function=lambda route: route.name)
    reading = asyncio.Lock()  # several readers at once would crowd rankings out of the GIL

    async def in_turn(read: Callable[[], Read]) -> Read:
        async with reading:
            return await asyncio.to_thread(read)

    @router.get("/stats")
    async def stats(
        first: Annotated[date | None, Query(alias="from", ge=EPOCH)] = None,
        until: Annotated[date | None, Query(ge=EPOCH, description="Default: today.")] = None,
        items: Annotated[
            bool, Query(description="If false, items and searches are left out.")
        ] = True,
    ) -> Stats:
        """Figures by scenario and UTC day, both ends included. By default, seven days."""
        last = (until - EPOCH).days if until else day_of(now())
        days = range((first - EPOCH).days if first else last - USUAL_DAYS + 1, last + 1)
        if not 0 < len(days) <= MOST_DAYS:
            raise RequestError(f"From `from` to `until` there must be 1 to {MOST_DAYS} days.")
        return await in_turn(
            partial(_stats, engine.live.store, engine.resources.catalog, days, items)
        )

    @router.get("/tests")
    async def tests() -> JudgedTests:
        """Each A/B test with its verdict: the running ones first, and then the newest."""
        found = _judged(engine.live.store, engine.scenarios.by_name)
        newest = sorted(await in_turn(lambda: list(found)), key=lambda test: test["to"] or "")[::-1]
        ordered = sorted(newest, key=lambda test: not test["running"])
        return JudgedTests.model_validate({"tests": ordered})

    @router.get("/problems")
    async def problems() -> TroubleList:
        """What is wrong at the moment, in plain words."""
        return await in_turn(partial(find_troubles, engine, engine.scenarios.faults()))

    return router


def _stats(store: Store, catalog: Catalog, days: range, with_items: bool) -> Stats:
    progress = read_progress(store)
    sheets = {day: read_sheet(store, day_sheet(day)) for day in days}
    items = read_sheet(
        store, *map(items_sheet, progress.item_days.intersection(days) if with_items else ())
    )
    first_kept = first_item_day(progress)
    has_lost_items = any(sheet for day, sheet in sheets.items() if day < first_kept)
    return Stats.model_validate(
        {
            "from": date_of(days[0]),
            "until": date_of(days[-1]),
            **figures.by_scenario(sheets),
            "most_shown": _with_titles(figures.top_items(items, "shown"), catalog),
            "most_bought": _with_titles(figures.top_items(items, "bought"), catalog),
            "empty_searches": figures.empty_searches(items),
            "catalog": {"size": len(catalog), "shown": sum(k in catalog for k in items["shown"])},
            "items_from": date_of(first_kept) if has_lost_items else None,
        }
    )


def _with_titles(rows: list[Row], catalog: Catalog) -> list[Row]:
    items = catalog.items(Entries([row["id"] for row in rows]), is_history=True)
    return [row | {"title": item.text.title} for row, item in zip(rows, items, strict=True)]


def _judged(store: Store, scenarios: Mapping[str, Scenario]) -> Iterator[Row]:
    logged = read_progress(store).tests
    unstarted = {name: each for name, each in scenarios.items() if len(each.shares) > 1}
    for name, tests in logged.items():
        for test in reversed(tests):
            scenario = unstarted.get(name) if test is tests[-1] and test.ended is None else None
            if is_running := bool(scenario and test.is_of(scenario.shares, scenario.plan)):
                del unstarted[name]
            sheet = read_sheet(store, sheet_of_test(test.id))
            yield judge(test, sheet, now(), is_running=is_running)
    for name, scenario in unstarted.items():
        yield judge(AbTest("", name, scenario.shares, scenario.plan, now(), now()), Sheet(), now())
