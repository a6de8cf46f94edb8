"""A fake TypeSafe and OpenAI on one loopback port, for the real SDKs to call.

    with FakeVendor() as vendor:
        ...                                    # start the service with `vendor.env`
        vendor.then(error(429), drop)          # how to treat the next two calls
        vendor.default = favour_first          # and all later ones
        vendor.calls                           # what it accepted

A behaviour takes a `Call` and returns a JSON body or a `Raw` reply. Left alone, the fake ranks by
the words that a candidate shares with the history. Every error body echoes the key and `SECRET`.
"""

import asyncio
import json
import re
import threading
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.vendor_formats import APIS, Rejected, require

KEY = "sk-fake-3b1f9c7e5d"
SECRET = "private-vendor-words"
ECHO = f"{SECRET}: Incorrect request made with {KEY}"
FIELD_NAMES = {"title", "main", "category", "categories", "description", "history"}


@dataclass
class Raw:
    status: int
    content: bytes
    headers: dict = field(default_factory=dict)
    ending: str = "whole"  # or hang, drop, half, trickle, endless

    def encode(self):
        headers = {"content-type": "application/json", "content-length": len(self.content)}
        lines = [f"{name}: {value}" for name, value in (headers | self.headers).items()]
        return "\r\n".join([f"HTTP/1.1 {self.status} Fake", *lines, "", ""]).encode() + self.content


def words(text):
    return set(re.findall(r"\w+", text.lower())) - FIELD_NAMES


def by_overlap(call):
    """Blind to position. A hash of the text keeps unrelated candidates from all tying."""
    seen = words(call.history)
    weights = [
        4 * len(seen & words(text)) + (zlib.crc32(text.encode()) % 1000 + 1) / 1000
        for text in call.options
    ]
    return call.api.answer(call, weights)


def favour_first(call):
    return call.api.answer(call, [0.6**position for position in range(len(call.options))])


def probabilities(values):
    return lambda call: call.api.with_probabilities(call, values)


def text(written, incomplete_reason=None):
    return lambda call: call.api.with_text(call, written, incomplete_reason)


def refuse(call):
    return call.api.refusal(call, ECHO)


def error(status, code=None, headers=None):
    return lambda call: Raw(status, json.dumps(call.api.error(code, ECHO)).encode(), headers or {})


def raw(content, status=200, ending="whole"):
    return lambda call: Raw(status, content, ending=ending)


hang = raw(b"", ending="hang")
drop = raw(b"", ending="drop")
drop_midway = raw(ECHO.encode() * 20, ending="half")
trickle = raw(b" " * 100_000, ending="trickle")
junk = raw(f'{{"answers": <html>{ECHO}'.encode())


class FakeVendor:
    def __init__(self, replay=False):
        """With `replay`, a repeated request gets its first reply at once, as benchmarks need."""
        self._replay = replay
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self.changed = threading.Condition()
        self.hanging = 0
        self.reset()

    def reset(self):
        self.default = by_overlap
        self._script = deque()
        self._replies = {}
        self.calls = []
        self.rejected = []
        self.connections = 0

    def then(self, *behaviours):
        self._script.extend(behaviours)

    def wait_until(self, condition):
        with self.changed:
            assert self.changed.wait_for(condition, timeout=30)

    @property
    def env(self):
        return {
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "TYPESAFE_API_KEY": KEY,
            "TYPESAFE_BASE_URL": self.url,
        }

    def __enter__(self):
        self._thread.start()
        self._server = self._run(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    def __exit__(self, *exception):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _stop(self):
        self._server.close()
        connections = asyncio.all_tasks() - {asyncio.current_task()}
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)

    async def _serve(self, reader, writer):
        self.connections += 1
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {k.lower(): v for k, v in (line.split(": ", 1) for line in lines)}
                content = await reader.readexactly(int(headers["content-length"]))
                reply = self._reply(start.split()[1], headers, content)
                if reply.ending != "whole":
                    await self._misbehave(reply, reader, writer)
                    break
                writer.write(reply.encode())
        writer.close()

    async def _misbehave(self, reply, reader, writer):
        if reply.ending == "hang":
            self._count_hanging(1)
            try:
                await reader.read()
            finally:
                self._count_hanging(-1)
        elif reply.ending == "half":
            writer.write(reply.encode()[: -len(reply.content) // 2])
        elif reply.ending == "endless":
            writer.write(Raw(reply.status, b"", {"content-length": 1 << 50}).encode())
            while not reader.at_eof():
                writer.write(b" " * 65_536)
                await writer.drain()
                await asyncio.sleep(0)
        elif reply.ending == "trickle":
            writer.write(reply.encode()[: -len(reply.content)])
            while not reader.at_eof():
                writer.write(b" ")
                await writer.drain()
                await asyncio.sleep(0.01)

    def _count_hanging(self, change):
        with self.changed:
            self.hanging += change
            self.changed.notify_all()

    def _reply(self, path, headers, content):
        if not self._replay:
            return self._work_out(path, headers, content)
        if content not in self._replies:
            self._replies[content] = self._work_out(path, headers, content)
        return self._replies[content]

    def _work_out(self, path, headers, content):
        api = APIS.get(path)
        if api is None:
            return Raw(404, f"<html>{ECHO}</html>".encode())
        try:
            call = self._accept(api, headers, content)
        except Rejected as rejection:
            self.rejected.append(rejection.code)
            return Raw(rejection.status, json.dumps(api.error(rejection.code, ECHO)).encode())
        self.calls.append(call)
        reply = (self._script.popleft() if self._script else self.default)(call)
        return reply if isinstance(reply, Raw) else Raw(200, json.dumps(reply).encode())

    def _accept(self, api, headers, content):
        require(headers.get("authorization") == f"Bearer {KEY}", "invalid_api_key", 401)
        require(headers.get("content-type") == "application/json", "unsupported_media_type", 415)
        try:
            call = api.parse(json.loads(content))
        except (ValueError, KeyError) as invalid:
            raise Rejected(f"invalid_request: {invalid}", 422) from invalid
        require(all(option and option.strip() for option in call.options), "blank_option")
        return call
