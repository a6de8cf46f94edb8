"""One HTTP request, from its first byte to its log line."""

from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol

from nextrank.api.replies import Reply


@dataclass(slots=True, eq=False)
class Call:
    """Times are `perf_counter`'s."""

    arrived: float
    received: float = 0.0  # when the body was complete
    method: str = ""  # empty until the headers are complete
    path: str = ""
    target: bytes = b""  # as sent, with the query
    headers: dict[bytes, bytes] = field(default_factory=dict)
    body: bytes = b""
    held: int = 0  # the bytes that it counts against `max_held_bytes`
    keep_alive: bool = False
    refusal: Reply | None = None
    id: bytes = b""
    log: dict[str, Any] = field(default_factory=dict)


class FastRoute(Protocol):
    """A POST route outside the framework. Its work is cancelled when the caller leaves."""

    def shed(self, call: Call) -> Reply | None:
        """A refusal, if it is plain without parsing that the call cannot be served."""

    def answer(self, call: Call) -> Coroutine[Any, Any, Reply]: ...
