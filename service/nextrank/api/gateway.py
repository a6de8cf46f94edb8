"""What every request passes through: the key check, its route, the log line and the count."""

import asyncio
import random
import re
import time
from collections.abc import Mapping

from starlette.types import ASGIApp, Receive, Scope, Send

from nextrank.api import asgi, large
from nextrank.api.access import PUBLIC_PATHS, Access
from nextrank.api.call import Call, FastRoute
from nextrank.api.pool import PROBES, Pool
from nextrank.api.replies import Reply, problem
from nextrank.limits import Limits
from nextrank.logs import log_crash, log_request, request_id
from nextrank.metrics import Metrics, k_bucket

POLLED_PATHS = PROBES | {"/metrics"}
LOGGED_PATHS = PUBLIC_PATHS | {"/backends", "/items", "/events", "/metrics"}
CALLERS_ID = re.compile(rb"[\w.:/+=@-]{1,128}")
CRASHED = problem(500, "internal_error", "The service failed. Its log has this request's id.")
CLIENT_LEFT = 499  # nginx's status for it; nobody is there to receive it
SWEEP_EVERY_S = 0.25


class Gateway:
    """`Connection` calls its methods. uvicorn calls it as an app for the lifespan alone."""

    def __init__(
        self,
        fast: Mapping[str, FastRoute],
        rest: ASGIApp,
        access: Access,
        limits: Limits,
        metrics: Metrics,
    ) -> None:
        self.pool = Pool(limits, metrics)
        self.metrics = metrics
        self.screen = access.check
        self._fast = fast
        self._rest = rest
        large.count_values(b"")  # compiled now, so that no request waits for it

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            raise RuntimeError("Keys and limits need nextrank's own server: use `nextrank serve`.")
        sweeping = asyncio.create_task(self._keep_sweeping())
        try:
            await self._rest(scope, receive, send)
        finally:
            sweeping.cancel()
            self.metrics.board.leave()

    def refusal(self, call: Call) -> Reply | None:
        """Gives the call its id, and answers at once if it is not to be worked on."""
        sent = call.headers.get(b"x-request-id")
        call.id = (
            sent if sent and CALLERS_ID.fullmatch(sent) else b"%032x" % random.getrandbits(128)
        )
        if call.refusal:
            return call.refusal
        route = self.fast_route(call)
        return route.shed(call) if route else None

    def fast_route(self, call: Call) -> FastRoute | None:
        return self._fast.get(call.path) if call.method == "POST" else None

    async def answer(self, call: Call) -> Reply:
        request_id.set(call.id.decode())
        try:
            is_large = len(call.body) >= large.LARGE_BODY
            if is_large and await large.values_in(call.body) > self.pool.limits.max_body_values:
                return self.pool.refuse("body_values")
            route = self.fast_route(call)
            return await (route.answer(call) if route else asgi.through(self._rest, call))
        except Exception as error:
            log_crash("A request crashed.", error)
            return CRASHED

    def record(self, call: Call, reply: Reply | None) -> None:
        log, path, status = call.log, call.path, reply.status if reply else CLIENT_LEFT
        if path in self._fast:
            k = k_bucket(log["k"]) if "k" in log else "none"
            self.metrics.requests(log.get("backend", "none"), k, status).inc()
        # Writing a line for each refusal would take time from the requests that were admitted.
        if status == 429 or (status == 200 and path in POLLED_PATHS):
            return
        if reply and reply.code:
            log["code"] = reply.code
        log["status"], log["method"] = status, call.method
        log["path"] = path if path in self._fast else _without_callers_text(path)
        log["duration_ms"] = round((time.perf_counter() - call.arrived) * 1000, 3)
        log_request(call.id.decode(), log)

    async def _keep_sweeping(self) -> None:
        while True:
            self.pool.sweep()
            self.metrics.board.loop_seen = time.monotonic()
            await asyncio.sleep(SWEEP_EVERY_S)


def _without_callers_text(path: str) -> str:
    if path.startswith(("/users/", "/items/")):
        return f"/{path.split('/')[1]}/{{id}}"
    return path if path in LOGGED_PATHS else "other"
