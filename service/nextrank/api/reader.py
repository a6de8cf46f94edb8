"""Turns a connection's bytes into whole calls, and refuses those that pass a limit."""

from collections.abc import Callable
from time import perf_counter
from urllib.parse import unquote

import httptools

from nextrank.api.call import Call
from nextrank.api.pool import MOST_HEADERS, Pool
from nextrank.api.replies import Reply, problem

NOT_HTTP = problem(400, "bad_request", "The request is not valid HTTP/1.1.")
USUAL_PATHS = {b"/rerank": "/rerank", b"/recommend": "/recommend"}  # which spares a flood parsing


class Reader:
    """The `on_` methods are httptools' callbacks. A refused call is delivered without its body."""

    def __init__(
        self,
        pool: Pool,
        screen: Callable[[Call], Reply | None],
        deliver: Callable[[Call], None],
        invite_body: Callable[[], None],
    ) -> None:
        self.is_midway = self.is_broken = False
        self.call = Call(0.0)
        self._pool = pool
        self._most_header_bytes = pool.limits.max_header_bytes
        self._screen, self._deliver, self._invite_body = screen, deliver, invite_body
        self._body = bytearray()
        self._header_bytes = 0
        self._undigested = 0  # httptools gathers an unfinished header out of our sight
        self._parser = self._new_parser()

    def feed(self, data: bytes) -> None:
        self._undigested += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if b"upgrade" not in self.call.headers:  # it is a CONNECT
                    return self.give_up(NOT_HTTP)
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self._undigested = 0  # it may be mostly the body
                too_long = self._has_long_headers()
                return self.give_up(self._pool.refuse("headers") if too_long else NOT_HTTP)
        if self.is_midway and self._has_long_headers():
            self.give_up(self._pool.refuse("headers"))

    def give_up(self, refusal: Reply) -> None:
        """Ends the connection, since where the next request starts cannot be told."""
        if not self.is_midway:
            self.on_message_begin()
        self.is_broken, self.call.keep_alive = True, False
        self.call.headers.clear()
        self._refuse(refusal)

    def close(self) -> None:
        self._drop_body()
        del self._parser, self._deliver, self._invite_body  # cycles would wait for the collector

    def on_message_begin(self) -> None:
        self.call, self.is_midway, self._header_bytes = Call(perf_counter()), True, 0

    def on_url(self, part: bytes) -> None:
        self.call.target += part
        self._header_bytes += len(part)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.call.headers[name.lower()] = value.rstrip(b" \t")
        self._header_bytes += len(name) + len(value)

    def on_headers_complete(self) -> None:
        call, parser, pool = self.call, self._parser, self._pool
        self._undigested = 0
        if self._has_long_headers():
            raise ValueError("too long")
        if parser.should_upgrade():
            return
        call.method = parser.get_method().decode()
        call.path = USUAL_PATHS.get(call.target) or _path_of(call.target)
        call.keep_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        size = int(call.headers.get(b"content-length", 0))
        refusal = self._screen(call) or pool.check_room(call, size)
        if call.headers.get(b"expect", b"").lower() == b"100-continue":
            if refusal:
                call.keep_alive = False  # its body may or may not follow
            else:
                self._invite_body()
        if refusal:
            self._refuse(refusal)

    def on_body(self, chunk: bytes) -> None:
        self._undigested = 0
        if self.call.refusal:
            return
        if refusal := self._pool.hold(self.call, len(chunk)):
            self._refuse(refusal)
        else:
            self._body += chunk

    def on_message_complete(self) -> None:
        call = self.call
        if not call.method:
            return
        self.is_midway, self._undigested = False, 0
        if not call.refusal:
            call.body, call.received = bytes(self._body), perf_counter()
            self._body.clear()
            self._deliver(call)

    def _refuse(self, refusal: Reply) -> None:
        self._drop_body()
        if not self.call.refusal:
            self.call.refusal = refusal
            self._deliver(self.call)

    def _drop_body(self) -> None:
        if self.is_midway:
            self._pool.release(self.call)
            self._body.clear()

    def _has_long_headers(self) -> bool:
        size = max(self._header_bytes, self._undigested)
        return size > self._most_header_bytes or len(self.call.headers) > MOST_HEADERS

    def _without_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 with each request, and httptools then stops at the body."""
        call, method = self.call, self._parser.get_method()
        del call.headers[b"upgrade"]
        lines = b"".join(b"%s: %s\r\n" % header for header in call.headers.items())
        self._parser = self._new_parser()
        return b"%s %s HTTP/1.1\r\n%s\r\n" % (method, call.target, lines)

    def _new_parser(self) -> httptools.HttpRequestParser:
        parser = httptools.HttpRequestParser(self)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # it is ignored, not read
        return parser


def _path_of(target: bytes) -> str:
    return unquote(httptools.parse_url(target).path.decode("ascii"))
