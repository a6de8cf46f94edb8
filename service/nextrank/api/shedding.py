"""Refuses a request that has no chance, from a glance at its body and before any parsing."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import orjson

from nextrank.api.call import Call
from nextrank.api.large import LARGE_BODY
from nextrank.api.replies import Reply, problem
from nextrank.engine.admission import Admission
from nextrank.engine.engine import Engine
from nextrank.engine.fallback import lane_with_room
from nextrank.errors import OverloadedError, RequestError

SCALAR = re.compile(rb'\s*:\s*("[^"]{0,200}"|[\w.+-]{1,30})')


class Shedder:
    """A glance can take an attribute for a field. That matters only when some queue is full."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: dict[Call, Admission | None] = {}

    def let_in(self, call: Call) -> Reply | None:
        body, queue = call.body, None
        if len(body) >= LARGE_BODY:  # `max_held_bytes` is what bounds those
            return None
        if self._open:  # a lone request needs no glance
            scenario = _field(body, b'scenario"', str)
            user_id = _field(body, b'user_id"', str | int) if scenario else None
            try:
                route = self._engine.scenarios.route(
                    scenario,
                    _field(body, b'backend"', str),
                    None if user_id is None else str(user_id),
                )
                asked = self._engine.lane(route.backend)
            except RequestError:  # parsing will say what is wrong
                self._open[call] = None
                return None
            deadline_ms = _field(body, b'deadline_ms"', int | float)
            may_fall_back = not asked.fallback or _field(body, b'fallback"', bool) is not False
            lane = lane_with_room(self._engine.lanes, asked, deadline_ms, may_fall_back)
            if lane is None:
                call.log["backend"] = asked.name
                return _overloaded(asked.admission.full)
            queue = lane.admission
            queue.expected.add(call.arrived)
        self._open[call] = queue
        return None

    def let_out(self, call: Call) -> None:
        if queue := self._open.pop(call, None):
            queue.expected.discard(call.arrived)


def _field(body: bytes, key: bytes, kind: Any) -> Any:
    """The key lacks its opening quote, since a search that starts with so common a byte is slow."""
    at = body.find(key)
    if at > 0 and body[at - 1] == ord('"') and (found := SCALAR.match(body, at + len(key))):
        with suppress(ValueError):
            value = orjson.loads(found[1])
            return value if isinstance(value, kind) else None
    return None


@cache
def _overloaded(message: str) -> Reply:
    return problem(429, OverloadedError.code, message)
