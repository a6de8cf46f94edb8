"""Answers the tracking routes. A message that cannot be used is counted and skipped.

These SDKs drop a whole batch on most refusals, so only a 429 or a 503, which they retry, is safe.
"""

import math
from collections.abc import Sequence
from functools import partial
from hashlib import blake2b
from time import time as now
from typing import Any, NamedTuple

import orjson

from nextrank.api.access import Access
from nextrank.api.errors import problem_of
from nextrank.api.tracking.limits import Origins, RateLimit
from nextrank.backends.resources import Resources
from nextrank.data.options import segment_types
from nextrank.data.segment import (
    CALLS,
    REASONS,
    Fields,
    Message,
    SegmentReader,
    fields_of,
    own_time,
    refunded,
)
from nextrank.engine.parsing import decode
from nextrank.errors import NextrankError, RequestError
from nextrank.http.bodies import off_the_loop, read_body
from nextrank.http.exchange import Exchange
from nextrank.http.replies import JSON, PROBLEM, Reply, problem
from nextrank.live.doubts import Doubts
from nextrank.live.intake import take_in
from nextrank.live.records import owner_of, whole_microseconds
from nextrank.live.state import NO_STATE, Live
from nextrank.schema.ids import ids_of_key
from nextrank.schema.times import read_time
from nextrank.schema.writes import Event
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics

# Each path has its call, or None for a batch. Segment's browser SDK abbreviates them.
PATHS: dict[str, str | None] = {
    **{f"/v1/{name}": call for call in CALLS for name in (call, call[0])},
    **dict.fromkeys(("/v1/batch", "/v1/b", "/v1/import", "/beacon/v1/batch")),
}
SDK_METRICS = "/v1/m"
WRONG_CLOCK_S = 60  # a sender's clock that is off by less is left alone
BYTES_A_TOKEN = 4000
SUCCESS = Reply(200, b'{"success":true}')
NOT_FOUND = problem(404, "not_found", "There is no such tracking route. /docs lists the routes.")
ONLY_POST = Reply(
    405, problem(405, "method_not_allowed", "Use POST.").body, PROBLEM + b"allow: POST\r\n"
)


class _Received(NamedTuple):
    message: Message
    time: float
    receipt: bytes | None  # the digest of its `messageId`
    content: str  # a digest of what it says, without its time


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
        self._live, self._resources, self._access, self._metrics = live, resources, access, metrics
        self._most, self._rate = settings.max_batch, RateLimit(settings.track_rate)
        trained = resources.bundle.manifest.settings.get("reading", {}) if resources.bundle else {}
        self._reader = SegmentReader(
            segment_types(trained.get("segment_events", ())) | settings.segment_events,
            settings.segment_item_key or trained.get("segment_item_key"),
        )
        self._count = metrics.counter("track_messages", "Segment's messages.", "result")

    async def answer(self, exchange: Exchange) -> Reply:
        if (path := exchange.path.rstrip("/")) not in PATHS:
            return SUCCESS if path == SDK_METRICS else _sdk_settings(path)
        if exchange.method != "POST":
            return ONLY_POST
        if isinstance(key := self._access.tracker(exchange), Reply):
            return key
        if not self._live.is_on:
            return problem(404, "no_state", NO_STATE)
        if key and (wait_s := self._rate.wait_s(key)):
            self._count("rate_limited").inc()
            refusal = problem(
                429, "rate_limited", "This key is over `track_rate`. Try again later."
            )
            return Reply(
                429,
                refusal.body,
                PROBLEM + b"retry-after: %d\r\n" % math.ceil(wait_s),
                refusal.code,
            )
        if key:
            self._rate.spend(key, 1 + len(exchange.body) / BYTES_A_TOKEN)
        try:
            read = partial(self._read, PATHS[path], b"origin" in exchange.headers)
            received = await read_body(read, exchange.body)
            if key:
                self._rate.spend(key, sum(max(len(r.message.events), 1) for r in received) - 1)
            return Reply(200, orjson.dumps(await self._store(received, len(exchange.body))), JSON)
        except RequestError as error:
            return problem(400, error.code, str(error))
        except NextrankError as error:
            return problem_of(error)

    def _read(self, call: str | None, is_from_a_page: bool, body: bytes) -> list[_Received]:
        document, arrived = fields_of(decode(body)), now()
        sent = [document | {"type": call}] if call else document.get("batch")
        if not isinstance(sent, list):
            raise RequestError('The body must be {"batch": [...]}.')
        found, lines = [], 0
        for fields in sent if call else map(fields_of, sent):
            time = _time(fields, document.get("sentat"), arrived, is_from_a_page)
            message = self._reader.read(fields, time)
            if (lines := lines + max(len(message.events), 1)) > self._most:
                too_many = (
                    f"The batch has over {self._most} messages or products. Send it in parts."
                )
                raise RequestError(too_many, code="batch_too_large")
            named = fields.get("messageid")
            receipt = (
                owner_of(f"message {named}") if named and isinstance(named, str | int) else None
            )
            content = blake2b(
                repr(message.at(0)).encode(errors="replace"), digest_size=4
            ).hexdigest()
            found.append(_Received(message, time or 0, receipt, content))
        return found

    async def _store(self, received: list[_Received], size: int) -> dict[str, Any]:
        doubts, messages = Doubts(), await self._each_once(received)
        events = [event for message in messages for event in message.events]
        for at, message in enumerate(messages):
            if message.refund:
                events += (
                    lines := refunded(
                        message.refund, [*await self._bought(message.refund), *events]
                    )
                )
                messages[at] = message._replace(
                    events=(*lines,), problem=None if lines else "unknown_order"
                )
        for problem_code in filter(None, (message.problem for message in messages)):
            doubts.note(problem_code, f"A message has {REASONS[problem_code]}.")
        profiles = [message.profile for message in messages if message.profile]
        intake = await off_the_loop(
            size, partial(take_in, events, profiles, self._resources, doubts)
        )
        written = await self._live.add(intake) if any(intake) else None
        skipped = sum(
            bool(m.problem and not m.events and m.problem != "bad_trait") for m in messages
        )
        self._count("read").inc(len(messages) - skipped)
        self._count("skipped").inc(skipped)
        added, erased = (written.added, written.erased) if written else (0, 0)
        return {
            "success": True,
            "accepted": added,
            "duplicates": len(events) - added - erased + len(received) - len(messages),
            "skipped": skipped,
            "warnings": [warning.model_dump() for warning in doubts.publish(self._metrics)],
        }

    async def _each_once(self, received: Sequence[_Received]) -> list[Message]:
        """Give a message that came before its first time, which makes its events duplicates.

        It is stored again, since its first try may have failed after the receipt was written.
        """
        firsts: dict[bytes, Any] = {}
        for message, time, receipt, content in received:
            if receipt and any(message[:3]):
                firsts.setdefault(receipt, [time, content])
        if firsts:
            firsts |= await self._live.first_receipts(firsts)
        messages = []
        for message, time, receipt, content in received:
            first_time, first_content = firsts.get(receipt or b"", (time, content))
            if content == first_content:
                messages.append(message.at(first_time))
        return messages

    async def _bought(self, refund: Event) -> list[Event]:
        user_id, anonymous_id = ids_of_key(refund.key)
        person = await self._live.person(user_id, anonymous_id or refund.anonymous_id, None)
        return [
            refund._replace(item_id=item_id, type=kind, quantity=quantity, value=value)
            for share in person.shares
            for item_id, kind, quantity, value in share.known.events.lines_of(refund.order_id)
        ]


def _time(
    fields: Fields, batch_sent_at: object, arrived: float, is_from_a_page: bool
) -> float | None:
    """Return the message's time, corrected for a wrong clock as Segment does.

    A `timestamp` from a server may be that of an old event, and is kept unless it is yet to come.
    """
    if (time := own_time(fields)) is None:
        return None
    if math.isnan(time):
        return whole_microseconds(arrived)
    sent_at = read_time(fields.get("sentat") or batch_sent_at)
    is_by_the_clock = is_from_a_page or "timestamp" not in fields or time > arrived
    if sent_at is not None and is_by_the_clock and abs(arrived - sent_at) > WRONG_CLOCK_S:
        time += arrived - sent_at
    return whole_microseconds(time)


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
