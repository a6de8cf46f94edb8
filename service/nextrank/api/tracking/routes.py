"""Answers the routes of Segment's tracking API.

Its SDKs drop a whole batch on most refusals, so only a 429 or a 503, which they retry, is safe.
"""

import math
from functools import partial
from typing import Any

import orjson

from nextrank.api.access import Access
from nextrank.api.errors import problem_of
from nextrank.api.tracking.batches import read_batch
from nextrank.api.tracking.limits import Origins, RateLimit
from nextrank.api.tracking.tracker import Tracker
from nextrank.backends.resources import Resources
from nextrank.data.options import segment_types
from nextrank.data.segment import (
    CALLS,
    SegmentReader,
)
from nextrank.errors import NextrankError, RequestError
from nextrank.http.bodies import read_body
from nextrank.http.exchange import Exchange
from nextrank.http.replies import JSON, PROBLEM, Reply, problem
from nextrank.live.state import NO_STATE, Live
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics

# Each path has its call, or None for a batch. Segment's browser SDK abbreviates them.
PATHS: dict[str, str | None] = {
    **{f"/v1/{name}": call for call in CALLS for name in (call, call[0])},
    **dict.fromkeys(("/v1/batch", "/v1/b", "/v1/import", "/beacon/v1/batch")),
}
SDK_METRICS = "/v1/m"
BYTES_A_TOKEN = 4000
SUCCESS = Reply(200, b'{"success":true}')
NOT_FOUND = problem(404, "not_found", "There is no such tracking route. /docs lists the routes.")
ONLY_POST = Reply(
    405, problem(405, "method_not_allowed", "Use POST.").body, PROBLEM + b"allow: POST\r\n"
)


class TrackingRoutes:
    def __init__(
        self,
        live: Live,
        resources: Resources,
        settings: LiveSettings,
        access: Access,
        metrics: Metrics,
    ) -> None:
        self.screen = Origins(settings.cors_origins).screen
        self._live, self._access, self._rate = live, access, RateLimit(settings.track_rate)
        self._tracker = Tracker(live, resources, settings.max_batch, metrics)
        trained = resources.bundle.manifest.settings.get("reading", {}) if resources.bundle else {}
        reader = SegmentReader(
            segment_types(trained.get("segment_events", ())) | settings.segment_events,
            settings.segment_item_key or trained.get("segment_item_key"),
        )
        self._read = partial(read_batch, reader, settings.max_batch)

    async def answer(self, exchange: Exchange) -> Reply:
        if (path := exchange.path.rstrip("/")) not in PATHS:
            return SUCCESS if path == SDK_METRICS else _sdk_settings(path)
        if exchange.method != "POST":
            return ONLY_POST
        if isinstance(public_key := self._access.tracker(exchange), Reply):
            return public_key
        if not self._live.is_on:
            return problem(404, "no_state", NO_STATE)
        if public_key and (wait_s := self._rate.wait_s(public_key)):
            self._tracker.count("rate_limited").inc()
            return _rate_limited(wait_s)
        try:
            return await self._track(exchange, PATHS[path], public_key)
        except RequestError as error:
            return problem(400, error.code, str(error))
        except NextrankError as error:
            return problem_of(error)

    async def _track(self, exchange: Exchange, call: str | None, public_key: bytes | None) -> Reply:
        body = exchange.body
        if public_key:  # first, so that a body that is refused is paid for too
            self._rate.spend(public_key, 1 + len(body) / BYTES_A_TOKEN)
        received = await read_body(partial(self._read, call, b"origin" in exchange.headers), body)
        if public_key:
            self._rate.spend(public_key, sum(each.message.lines for each in received) - 1)
        return Reply(200, orjson.dumps(await self._tracker.store(received, len(body))), JSON)


def _rate_limited(wait_s: float) -> Reply:
    refusal = problem(429, "rate_limited", "This key is over `track_rate`. Try again later.")
    headers = PROBLEM + b"retry-after: %d\r\n" % math.ceil(wait_s)
    return Reply(429, refusal.body, headers, refusal.code)


def _sdk_settings(path: str) -> Reply:
    """Return the settings that a browser SDK fetches before it sends anything."""
    settings: dict[str, Any]
    if path == "/sourceConfig":
        source = {"id": "nextrank", "enabled": True, "config": {}, "destinations": []}
        settings = {"source": source}
    elif path.startswith("/v1/projects/") and path.endswith("/settings"):
        settings = {"integrations": {"Segment.io": {"apiKey": path.split("/")[3]}}}
    else:
        return NOT_FOUND
    return Reply(200, orjson.dumps(settings))
