from dataclasses import dataclass, field
from typing import Any

from nextrank.http.replies import Reply


@dataclass(slots=True, eq=False)
class Exchange:
    """Holds one HTTP request, from first byte to log line. Its times come from `perf_counter`."""

    arrived: float
    received: float = 0.0  # when the body was complete
    method: str = ""  # empty until the headers are complete
    path: str = ""
    target: bytes = b""  # as sent, with the query
    headers: dict[bytes, bytes] = field(default_factory=dict)
    body: bytes = b""
    held: int = 0  # the bytes that it counts against `max_held_bytes`
    keep_alive: bool = False
    is_cancellable: bool = False  # its work stops if the caller leaves
    refusal: Reply | None = None
    reply_lines: bytes = b""  # headers that its reply gets, whatever that is
    id: bytes = b""
    log: dict[str, Any] = field(default_factory=dict)
