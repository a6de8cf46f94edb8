"""Takes every request through the key check, its route, the request log and the metrics."""

import asyncio
import time
from collections.abc import Mapping

from starlette.types import ASGIApp, Receive, Scope, Send

from nextrank.api.access import CONSOLE, PAGES, PUBLIC_PATHS, TRACKING, Access
from nextrank.api.rerank import RankRoute
from nextrank.api.tracking.routes import PATHS, TrackingRoutes
from nextrank.http import asgi
from nextrank.http.bodies import LARGE_BODY, count_values, read_body
from nextrank.http.exchange import Exchange
from nextrank.http.pool import PROBES, Pool
from nextrank.http.replies import Reply, problem
from nextrank.http.settings import HttpSettings
from nextrank.telemetry.logs import log_crash, log_request, request_id
from nextrank.telemetry.metrics import Metrics, k_bucket

POLLED_PATHS = PROBES | {"/metrics"}
KNOWN_PATHS = PUBLIC_PATHS | {"/rerank", "/recommend", "/backends", "/items", "/events", "/users"}
KNOWN_PATHS |= {
    "/metrics",
    "/cases/random",
    "/catalog",
    "/attributes",
    "/matches",
    *CONSOLE,
    *PATHS,
}
GZIP = b"\x1f\x8b"  # no JSON starts so
CRASHED = problem(500, "internal_error", "The service failed. Its log has this request's id.")
CLIENT_LEFT = 499  # nginx's status for it; nobody is there to receive it
SWEEP_EVERY_S = 0.25


class Gateway:
    """Acts as every connection's `Handler`. uvicorn calls it as an app only for the lifespan."""

    def __init__(
        self,
        rankings: Mapping[str, RankRoute],
        tracking: TrackingRoutes,
        rest: ASGIApp,
        access: Access,
        limits: HttpSettings,
        metrics: Metrics,
    ) -> None:
        self.pool = Pool(limits, metrics)
        self.metrics = metrics
        self._access = access
        self._rankings = rankings
        self._tracking = tracking
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            raise RuntimeError("Keys and limits need nextrank's own server: use `nextrank serve`.")
        sweeping = asyncio.create_task(self._keep_sweeping())
        try:
            await self._rest(scope, receive, send)
        finally:
            sweeping.cancel()
            self.metrics.shared.leave()

    def screen(self, exchange: Exchange) -> Reply | None:
        # Strip a final slash here: a redirect could not know a proxy's scheme and prefix.
        if (bare := exchange.path.rstrip("/")) in KNOWN_PATHS and bare not in PAGES:
            exchange.path = bare
        exchange.is_cancellable = exchange.method == "POST" and exchange.path in self._rankings
        if exchange.path.startswith(TRACKING):
            return self._tracking.screen(exchange)
        return self._access.check(exchange)

    def shed(self, exchange: Exchange) -> Reply | None:
        is_quick = exchange.is_cancellable and len(exchange.body) < LARGE_BODY
        is_alone = exchange.held == self.pool.held  # it will find room, so one reading is enough
        return self._rankings[exchange.path].shed(exchange) if is_quick and not is_alone else None

    async def answer(self, exchange: Exchange) -> Reply:
        request_id.set(exchange.id.decode())
        try:
            if exchange.body.startswith(GZIP) and (refusal := await self.pool.unzip(exchange)):
                return refusal
            body, most_values = exchange.body, self.pool.limits.max_body_values
            if len(body) >= LARGE_BODY and await read_body(count_values, body) > most_values:
                return self.pool.refuse("body_values")
            if exchange.is_cancellable:
                return await self._rankings[exchange.path].answer(exchange)
            if exchange.path.startswith(TRACKING):
                return await self._tracking.answer(exchange)
            return await asgi.through(self._rest, exchange)
        except Exception as error:
            log_crash("A request crashed.", error)
            return CRASHED

    def record(self, exchange: Exchange, reply: Reply | None) -> None:
        log, path, status = exchange.log, exchange.path, reply.status if reply else CLIENT_LEFT
        if path in self._rankings:
            k = k_bucket(log["k"]) if "k" in log else "none"
            self.metrics.requests(log.get("backend", "none"), k, status).inc()
        # Writing a line for each refusal would take time from the requests that were admitted.
        if status == 429 or (status == 200 and path in POLLED_PATHS):
            return
        if reply and reply.code:
            log["code"] = reply.code
        log["status"], log["method"] = status, exchange.method
        log["path"] = path if path in self._rankings else _without_callers_text(path)
        log["duration_ms"] = round((time.perf_counter() - exchange.arrived) * 1000, 3)
        log_request(exchange.id.decode(), log)

    async def _keep_sweeping(self) -> None:
        while True:
            self.pool.sweep()
            self.metrics.shared.loop_seen = time.monotonic()
            await asyncio.sleep(SWEEP_EVERY_S)


def _without_callers_text(path: str) -> str:
    if path.startswith(("/users/", "/items/", "/scenarios/")):
        return f"/{path.split('/')[1]}/{{id}}"
    return path if path in KNOWN_PATHS else "other"
