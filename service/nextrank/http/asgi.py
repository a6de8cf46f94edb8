"""Runs an exchange through an ASGI app, and gathers what the app sends into one reply."""

import asyncio

import httptools
from starlette.types import ASGIApp, Message

from nextrank.http.exchange import Exchange
from nextrank.http.replies import HEADER_LINE, Reply


async def through(app: ASGIApp, exchange: Exchange) -> Reply:
    target = httptools.parse_url(exchange.target)
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "scheme": "http",
        "method": exchange.method,
        "path": exchange.path,
        "raw_path": target.path,
        "query_string": target.query or b"",
        "root_path": "",
        "headers": list(exchange.headers.items()),
    }
    incoming: asyncio.Queue[Message] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": exchange.body})
    sent: list[Message] = []

    async def send(message: Message) -> None:
        sent.append(message)

    await app(scope, incoming.get, send)
    start, *parts = sent
    lines = b"".join(HEADER_LINE % header for header in start["headers"])
    if lines.count(b"\n") != len(start["headers"]):
        raise ValueError("A header holds a line break.")
    return Reply(start["status"], b"".join(part.get("body", b"") for part in parts), lines)
