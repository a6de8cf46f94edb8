"""Represents responses as plain values, including RFC 9457 problem documents."""

from http import HTTPStatus
from typing import Any

import orjson

PROBLEM_TYPE = "application/problem+json"
JSON = b"content-type: application/json\r\n"
PROBLEM = b"content-type: %s\r\n" % PROBLEM_TYPE.encode()
HEADER_LINE = b"%s: %s\r\n"
TITLES = {status.value: status.phrase for status in HTTPStatus}
EXTRA_LINES = {
    401: b"www-authenticate: Bearer\r\n",
    429: b"retry-after: 1\r\n",
    503: b"retry-after: 1\r\n",
}
STATUS_LINES = {
    status: b"HTTP/1.1 %d %s\r\n" % (status, title.encode()) for status, title in TITLES.items()
}


class Reply:
    """Holds a response. Its `head` (status line and headers) is built once, so reuse is cheap."""

    __slots__ = ("body", "code", "head", "status")

    def __init__(self, status: int, body: bytes, lines: bytes = JSON, code: str = "") -> None:
        self.status, self.body, self.code = status, body, code
        extra = EXTRA_LINES.get(status, b"")
        self.head = (
            STATUS_LINES[status] + lines + (b"" if extra.partition(b" ")[0] in lines else extra)
        )
        if b"content-length:" not in lines and status not in (204, 304):
            self.head += b"content-length: %d\r\n" % len(body)


def problem(status: int, code: str, detail: str, **more: Any) -> Reply:
    document = {
        "type": "about:blank",
        "title": TITLES[status],
        "status": status,
        "code": code,
        "detail": detail,
    }
    return Reply(status, orjson.dumps(document | more), PROBLEM, code)
