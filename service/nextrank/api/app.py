"""Puts the routes together as one ASGI app."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from nextrank.api.access import Access
from nextrank.api.attributes import attribute_routes
from nextrank.api.cases import case_routes
from nextrank.api.errors import HANDLED, as_response
from nextrank.api.gateway import Gateway
from nextrank.api.live import live_routes
from nextrank.api.openapi import describe
from nextrank.api.outcomes import outcome_routes
from nextrank.api.pages import add_pages
from nextrank.api.rerank import RankRoute
from nextrank.api.retrains import retrain_routes
from nextrank.api.routes import routes
from nextrank.api.scenarios import scenario_routes
from nextrank.api.tracking.routes import TrackingRoutes
from nextrank.engine.engine import Engine
from nextrank.engine.parsing import RequestParser
from nextrank.settings import Settings, track_keys, write_keys
from nextrank.telemetry.metrics import Metrics
from nextrank.training.retraining.records import publish, read_runs

RETRAINS_READ_EVERY_S = 5


def create_app(
    engine: Engine, settings: Settings, metrics: Metrics, keys: Sequence[str]
) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        for served in engine.backends.values():
            metrics.model_info(served.name, served.backend.model).set(1)
        reporting = [asyncio.create_task(_keep_reporting_stalls(engine))]
        if bundle := engine.resources.bundle:
            reporting.append(asyncio.create_task(_keep_reporting_retrains(bundle.path, metrics)))
        yield
        for task in reporting:
            task.cancel()
        await engine.close()

    app = FastAPI(
        title="nextrank",
        summary="Reranks a user's candidate items by their recent history.",
        version=version("nextrank"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(HANDLED, as_response),
    )
    parser = RequestParser(settings)
    rankings = {path: RankRoute(engine, parser, path, metrics) for path in parser.models}
    # The gateway calls those directly; these routes give other methods their 405.
    app.router.routes += [Route(path, Response(), methods=["POST"]) for path in rankings]
    access = Access(keys, write_keys(), track_keys())
    app.include_router(routes(engine, settings, metrics, access))
    app.include_router(attribute_routes(engine.resources))
    app.include_router(live_routes(engine, settings, metrics))
    app.include_router(outcome_routes(engine))
    app.include_router(scenario_routes(engine))
    app.include_router(retrain_routes(engine.resources.bundle))
    app.include_router(case_routes(engine.resources.bundle, engine.live.is_erased))
    add_pages(app)
    app.openapi = cache(lambda: describe(app, parser.models, bool(keys)))  # type: ignore[method-assign]
    tracking = TrackingRoutes(engine.live, engine.resources, settings, access, metrics)
    return Gateway(rankings, tracking, app, access, settings, metrics)


async def _keep_reporting_stalls(engine: Engine) -> None:
    """Publish this worker's stalls regularly, since a probe may reach any other worker."""
    while True:
        engine.report_stalls()
        await asyncio.sleep(0.5)


async def _keep_reporting_retrains(bundle: Path, metrics: Metrics) -> None:
    """Publish retraining's record, the only trace of a run in another process or machine."""
    while True:
        publish(await asyncio.to_thread(read_runs, bundle), metrics)
        await asyncio.sleep(RETRAINS_READ_EVERY_S)
