"""Serves one HTTP/1.1 connection, in place of uvicorn's own protocol class.

uvicorn's class limits neither headers nor reading time, and a refusal there costs at least a tenth
of a ranking. This one reads a request whole, and answers it in one write.
"""

import asyncio
import math
import random
import re
from collections import deque
from time import perf_counter
from typing import Any, Protocol, cast

from uvicorn import Config
from uvicorn.server import ServerState

from nextrank.http.bodies import LARGE_BODY
from nextrank.http.exchange import Exchange
from nextrank.http.pool import Pool
from nextrank.http.reader import Reader
from nextrank.http.replies import HEADER_LINE, Reply, problem

# This is longer than proxies keep an idle connection (60 s in nginx), so they close it first.
KEEP_ALIVE_S = 75
# A caller gets this long to send a request once the service is stopping, or to read a refusal.
GRACE_S = 2
MOST_PIPELINED = 64
CALLERS_ID = re.compile(rb"[\w.:/+=@-]{1,128}")
STOPPING = problem(503, "unavailable", "The service is stopping. Try again shortly.")


class Handler(Protocol):
    """A connection calls these methods of the application for each exchange."""

    pool: Pool

    def screen(self, exchange: Exchange) -> Reply | None:
        """Return a refusal if the headers alone call for one."""

    def shed(self, exchange: Exchange) -> Reply | None:
        """Return a refusal if there is no room. Otherwise `answer` is sure to be called."""

    async def answer(self, exchange: Exchange) -> Reply: ...

    def record(self, exchange: Exchange, reply: Reply | None) -> None:
        """Log and count a finished exchange. It has no reply if the caller left."""


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport
    _reader: Reader

    def __init__(self, config: Config, server_state: ServerState, **unused: Any) -> None:
        self._handler = cast(Handler, config.loaded_app)
        self._pool = self._handler.pool
        self._server = server_state
        self._exchanges: deque[Exchange] = deque()  # the first is being answered
        self._task: asyncio.Task[None] | None = None
        self._since = perf_counter()  # when the connection was opened, or last answered
        self._stop_at = math.inf
        self._unsent = 0
        self._has_answered = self._is_ending = False
        self._is_retired = server_state.lame_duck

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._reader = Reader(self._pool, self._handler.screen, self._take, self._invite_body)
        self._server.connections.add(cast(Any, self))
        self._pool.add(self)

    def data_received(self, data: bytes) -> None:
        if not self._is_ending:
            self._reader.feed(data)
            if self._reader.is_broken and not self._exchanges:
                self._end()

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(cast(Any, self))
        self._pool.remove(self)
        self._pool.unsent -= self._unsent
        self._reader.close()
        while len(self._exchanges) > bool(self._task):
            self._pool.release(self._exchanges.pop())
        if self._task and self._exchanges[0].is_cancellable:
            # Defer the cancel, because a task cancelled before its first step never cleans up.
            asyncio.get_running_loop().call_soon(self._task.cancel)

    def pause_writing(self) -> None:
        self._unsent = self._transport.get_write_buffer_size()
        self._pool.unsent += self._unsent
        if self._pool.unsent > max(self._pool.limits.max_held_bytes, self._unsent):
            self._pool.refuse("held_bytes")
            self._transport.abort()

    def resume_writing(self) -> None:
        self._pool.unsent -= self._unsent
        self._unsent = 0
        self._advance()

    def retire(self, within: float) -> None:
        """Close the connection after its next reply. uvicorn calls this as draining starts."""
        self._is_retired = True

    def shutdown(self) -> None:
        """Close if idle, or else allow `GRACE_S`. uvicorn calls this once the port is closed."""
        # A new connection does not count as idle, because its first request may be on its way.
        self._is_retired, self._stop_at = True, perf_counter() + GRACE_S
        if self._has_answered and not self._exchanges and not self._reader.is_midway:
            self._end()

    def check_time(self, now: float) -> None:
        limits, exchange, midway = self._pool.limits, self._reader.exchange, self._reader.is_midway
        waited = now - max(self._since, exchange.arrived)
        if self._transport.get_write_buffer_size():
            if waited > limits.body_timeout_s or now > max(self._stop_at, self._since + GRACE_S):
                self._pool.refuse("body_timeout")
                self._transport.abort()
        elif self._is_ending:
            if waited > GRACE_S:
                self._transport.abort()
        elif now > self._stop_at:
            self._hang_up(STOPPING)
        elif midway and exchange.method:
            if waited > limits.body_timeout_s:
                self._hang_up(self._pool.refuse("body_timeout"))
        elif midway or not self._has_answered:
            if waited > limits.header_timeout_s:
                self._hang_up(self._pool.refuse("header_timeout"))
        elif waited > KEEP_ALIVE_S:
            self._end()

    def evict(self) -> None:
        self._hang_up(self._pool.refuse("connections"))
        self._transport.abort()
        self._pool.remove(self)

    def _hang_up(self, refusal: Reply) -> None:
        """End the connection, and send `refusal` only if a request is partly read."""
        # An idle pooled connection would mistake the refusal for the reply to its next request.
        if self._reader.is_midway:
            self._reader.give_up(refusal)
        self._end()

    def _invite_body(self) -> None:
        if not self._exchanges and not self._is_ending:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _take(self, exchange: Exchange) -> None:
        if self._is_ending or len(self._exchanges) >= MOST_PIPELINED:
            self._pool.release(exchange)
            if self._exchanges:
                self._exchanges[-1].keep_alive = False  # its caller will send the rest again
            return
        self._exchanges.append(exchange)
        if self._task or self._unsent:
            self._transport.pause_reading()
        else:
            self._advance()

    def _advance(self) -> None:
        while self._exchanges and not (self._task or self._unsent or self._is_ending):
            exchange = self._exchanges[0]
            exchange.id = exchange.headers.get(b"x-request-id", b"")
            if not CALLERS_ID.fullmatch(exchange.id):
                exchange.id = b"%032x" % random.getrandbits(128)
            if refusal := exchange.refusal or self._handler.shed(exchange):
                self._finish(exchange, refusal)
            else:
                self._pool.waiting.pop(self, None)
                self._task = asyncio.create_task(self._answer(exchange))
                self._server.tasks.add(self._task)
        if len(self._exchanges) <= bool(self._task) and not self._transport.is_closing():
            self._transport.resume_reading()

    async def _answer(self, exchange: Exchange) -> None:
        reply = None
        try:
            reply = await self._handler.answer(exchange)
        finally:
            self._server.tasks.discard(cast(Any, self._task))
            self._task = None
            self._finish(exchange, reply)
            self._advance()

    def _finish(self, exchange: Exchange, reply: Reply | None) -> None:
        """Write the reply first, then log and count it while the caller is already reading."""
        if reply and not self._transport.is_closing():
            keep_alive = exchange.keep_alive and not self._is_retired
            head = self._head(exchange, reply, keep_alive)
            body = b"" if exchange.method == "HEAD" else reply.body
            if len(body) < LARGE_BODY:
                self._transport.write(head + body)
            else:  # copying it would hold up other requests
                self._transport.writelines([head, body])
        else:
            reply, keep_alive = None, False
        self._exchanges.popleft()
        self._pool.release(exchange)
        self._since, self._has_answered = perf_counter(), True
        if self in self._pool.open:
            self._pool.waiting[self] = None
            self._pool.waiting.move_to_end(self)
        if not keep_alive:
            self._end()
        self._handler.record(exchange, reply)

    def _head(self, exchange: Exchange, reply: Reply, keep_alive: bool) -> bytes:
        return b"%s%s%sx-request-id: %s\r\n%s\r\n" % (
            reply.head,
            exchange.reply_lines,
            b"".join(map(HEADER_LINE.__mod__, self._server.default_headers)),
            exchange.id,
            b"" if keep_alive else b"connection: close\r\n",
        )

    def _end(self) -> None:
        """Close, or half-close if input may be unread, since a reset would destroy the reply."""
        if self._is_ending or self._transport.is_closing():
            self._is_ending = True
            return
        self._is_ending, self._since = True, perf_counter()
        if self._reader.is_midway or self._exchanges:
            self._transport.write_eof()
        else:
            self._transport.close()
