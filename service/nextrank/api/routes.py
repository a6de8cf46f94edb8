"""Defines the read-only routes: backends, items, probes and metrics."""

import asyncio
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from nextrank.api import schemas
from nextrank.api.access import Access
from nextrank.api.outcome_metrics import sums_as_metrics
from nextrank.backends.resources import Resources
from nextrank.bundle import Bundle
from nextrank.engine.engine import Engine
from nextrank.engine.served import ServedBackend
from nextrank.errors import UnavailableError
from nextrank.live.state import Live
from nextrank.schema.columns import Entries
from nextrank.settings import Settings
from nextrank.telemetry.metrics import Metrics


def routes(engine: Engine, settings: Settings, metrics: Metrics, access: Access) -> APIRouter:
    bundle, live = engine.resources.bundle, engine.live
    router = APIRouter(generate_unique_id_function=lambda route: route.name)
    searching = asyncio.Lock()  # several scans at once would crowd rankings out of the GIL

    @router.get("/backends")
    async def backends(request: Request) -> schemas.BackendList:
        """The backends that are on, the bundle behind them, and the request limits."""
        return schemas.BackendList(
            default=engine.default,
            backends=[_backend_info(served) for served in engine.backends.values()],
            bundle=_bundle_info(bundle, engine.resources) if bundle else None,
            scenarios=list(map(schemas.ScenarioInfo.model_validate, engine.scenarios.describe())),
            state=_state_info(live, settings) if live.is_on else None,
            notice=settings.notice,
            may_write=access.may_write(request.headers.get("authorization", "")),
            catalog_size=len(engine.resources.catalog),
            limits=schemas.Limits.model_validate(settings, from_attributes=True),
        )

    @router.get("/items")
    async def items(
        q: Annotated[str, Query(max_length=200)] = "",
        limit: Annotated[int, Query(ge=1, le=200)] = 20,
        ids: Annotated[list[str] | None, Query(alias="id", max_length=200)] = None,
    ) -> schemas.ItemList:
        """Items whose id, title or categories hold every word of `q`, or those named by `id`."""
        catalog = engine.resources.catalog
        if ids:
            matches = catalog.items(Entries([key for key in dict.fromkeys(ids) if key in catalog]))
        else:
            async with searching:
                matches = await asyncio.to_thread(catalog.search, q, limit)
        found = [
            {"id": item.id, **item.text._asdict(), "attributes": matches.attributes(item.place)}
            for item in matches
        ]
        return schemas.ItemList.model_validate({"items": found})

    @router.head("/healthz", include_in_schema=False)  # as `wget --spider` and uptime checks ask
    @router.get("/healthz")
    async def healthz() -> schemas.Status:
        """Liveness: the process answers."""
        return schemas.Status(status="ok")

    @router.head("/readyz", include_in_schema=False)
    @router.get("/readyz")
    async def readyz() -> schemas.Status:
        """Readiness: every backend is loaded, and none is stuck in any worker."""
        engine.report_stalls()
        if metrics.longest_stall_s() > settings.stall_timeout_s:
            message = f"A backend has made no progress for {settings.stall_timeout_s:g} s."
            raise UnavailableError(message, code="stalled")
        return schemas.Status(status="ready")

    @router.get("/metrics", name="metrics", response_class=PlainTextResponse)
    def scrape() -> PlainTextResponse:  # not async, so it runs off the event loop
        """Prometheus metrics, over all workers."""
        text = metrics.render() + (sums_as_metrics(live) if live.is_on else b"")
        return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def _backend_info(served: ServedBackend) -> schemas.BackendInfo:
    return schemas.BackendInfo(
        name=served.name,
        type=served.type_name,
        model=served.backend.model,
        bundle=served.resources.bundle.version if served.resources.bundle else None,
        fallback=served.fallback,
        shortlist=served.settings.shortlist,
        tie_break=served.settings.tie_break,
        permutations=served.settings.permutations,
        deadline_ms=served.deadline_ms,
        **asdict(served.backend.traits),
    )


def _state_info(live: Live, settings: Settings) -> schemas.StateInfo:
    return schemas.StateInfo(
        last_event_time=live.last_event_time,
        store_id=status.identity if (status := live.status) else None,
        generation=status.generation if status else None,
        max_batch=settings.max_batch,
        hidden_catalog_items=live.hidden_catalog_items,
    )


def _bundle_info(bundle: Bundle, resources: Resources) -> schemas.BundleInfo:
    more = {"version": bundle.version, "last_event_time": resources.activity.trained_until or None}
    return schemas.BundleInfo.model_validate(dict(bundle.manifest) | more)
