"""Puts the routes together as one ASGI app."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

from nextrank.api.access import Access
from nextrank.api.cases import case_routes
from nextrank.api.gateway import Gateway
from nextrank.api.live import live_routes
from nextrank.api.openapi import describe
from nextrank.api.pages import add_pages
from nextrank.api.replies import PROBLEM_TYPE, TITLES, problem, status_of
from nextrank.api.rerank import RankRoute
from nextrank.api.routes import routes
from nextrank.engine.engine import Engine
from nextrank.engine.parsing import RequestParser
from nextrank.errors import NextrankError
from nextrank.live.settings import write_keys
from nextrank.metrics import Metrics
from nextrank.retraining.records import publish, read_runs
from nextrank.settings import Settings

RETRAINS_READ_EVERY_S = 5


def create_app(
    engine: Engine, settings: Settings, metrics: Metrics, keys: Sequence[str]
) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        for lane in engine.lanes.values():
            metrics.model_info(lane.name, lane.backend.model).set(1)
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
        exception_handlers=dict.fromkeys(
            (HTTPException, RequestValidationError, NextrankError), _as_problem
        ),
    )
    parser = RequestParser(settings)
    fast = {
        path: RankRoute(engine, partial(parser.parse, path=path), metrics) for path in parser.models
    }
    # The gateway calls those directly; these routes give other methods their 405.
    app.router.routes += [Route(path, Response(), methods=["POST"]) for path in fast]
    app.include_router(routes(engine, settings, metrics))
    app.include_router(live_routes(engine.live, settings))
    app.include_router(case_routes(engine.resources.bundle, engine.live.is_erased))
    add_pages(app)
    app.openapi = cache(lambda: describe(app, parser.models, bool(keys)))  # type: ignore[method-assign]
    return Gateway(fast, app, Access(keys, write_keys()), settings, metrics)


async def _keep_reporting_stalls(engine: Engine) -> None:
    """A probe reaches just one worker, which learns of the others through their metrics."""
    while True:
        engine.report_stalls()
        await asyncio.sleep(0.5)


async def _keep_reporting_retrains(bundle: Path, metrics: Metrics) -> None:
    """Retraining runs in another process, or on another machine, and leaves only its record."""
    while True:
        publish(await asyncio.to_thread(read_runs, bundle), metrics)
        await asyncio.sleep(RETRAINS_READ_EVERY_S)


async def _as_problem(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        code = TITLES[error.status_code].lower().replace(" ", "_")
        reply = problem(error.status_code, code, f"{error.detail}. /docs lists the routes.")
        headers = error.headers
    elif isinstance(error, RequestValidationError):
        detail = " ".join(f"`{each['loc'][-1]}`: {each['msg']}." for each in error.errors())
        reply = problem(422, "bad_request", detail)
    elif isinstance(error, NextrankError):
        reply = problem(status_of(error), error.code, str(error))
    else:
        raise error
    return Response(reply.body, reply.status, headers, PROBLEM_TYPE)
