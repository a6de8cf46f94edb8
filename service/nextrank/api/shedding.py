"""Refuses a request that has no chance, from a glance at its body and before any parsing."""

import re
from functools import cache
from typing import Any

import orjson

from nextrank.api.call import Call
from nextrank.api.large import LARGE_BODY
from nextrank.api.replies import Reply, problem
from nextrank.engine.admission import Admission
from nextrank.engine.engine import Engine
from nextrank.engine.fallback import lane_with_room
from nextrank.engine.lane import Lane
from nextrank.errors import OverloadedError

SCALAR = re.compile(rb'\s*:\s*("[^"]{0,200}"|\w[\w.+-]{0,30})')


class Shedder:
    """A glance can take an attribute for a field. That matters only when some queue is full."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: dict[Call, Admission | None] = {}

    def let_in(self, call: Call) -> Reply | None:
        body, queue = call.body, None
        if len(body) >= LARGE_BODY:  # `max_held_bytes` is what bounds those
            return None
        if self._open and (asked := self._lane_asked(body)):  # a lone request needs no glance
            deadline_ms = _field(body, b'"deadline_ms"', (int, float))
            may_fall_back = asked.fallback and _field(body, b'"fallback"', (bool,)) is not False
            lane = lane_with_room(self._engine.lanes, asked, deadline_ms, bool(may_fall_back))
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

    def _lane_asked(self, body: bytes) -> Lane | None:
        """None if there is no such lane, which parsing will explain."""
        engine, name = self._engine, _field(body, b'"backend"', (str,))
        scenarios = engine.scenarios.by_name
        if scenarios and (scenario := scenarios.get(_field(body, b'"scenario"', (str,)))):
            user_id = _field(body, b'"user_id"', (str, int))
            name = scenario.route(name, None if user_id is None else str(user_id)).backend
        return engine.lanes.get(engine.default if name is None else name)


def _field(body: bytes, key: bytes, kinds: tuple[type, ...]) -> Any:
    found = (at := body.rfind(key)) > 0 and SCALAR.match(body, at + len(key))
    try:
        value = orjson.loads(found[1]) if found else None
    except ValueError:
        return None
    return value if type(value) in kinds else None


@cache
def _overloaded(message: str) -> Reply:
    return problem(429, OverloadedError.code, message)
