"""Runs a call through an ASGI app, and gathers what it sends into one reply."""

import asyncio

import httptools
from starlette.types import ASGIApp, Message

from nextrank.api.call import Call
from nextrank.api.replies import Reply, header_lines


async def through(app: ASGIApp, call: Call) -> Reply:
    target = httptools.parse_url(call.target)
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "scheme": "http",
        "method": call.method,
        "path": call.path,
        "raw_path": target.path,
        "query_string": target.query or b"",
        "root_path": "",
        "headers": list(call.headers.items()),
        "log": call.log,
    }
    incoming: asyncio.Queue[Message] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": call.body})
    sent: list[Message] = []

    async def send(message: Message) -> None:
        sent.append(message)

    await app(scope, incoming.get, send)
    start, *parts = sent
    lines = header_lines(start["headers"])
    if lines.count(b"\n") != len(start["headers"]):
        raise ValueError("A header holds a line break.")
    return Reply(start["status"], b"".join(part.get("body", b"") for part in parts), lines)
