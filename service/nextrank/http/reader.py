"""Turns a connection's bytes into whole exchanges, and refuses those that pass a limit."""

from collections.abc import Callable
from time import perf_counter
from urllib.parse import unquote

import httptools

from nextrank.http.exchange import Exchange
from nextrank.http.pool import MOST_HEADERS, Pool
from nextrank.http.replies import HEADER_LINE, Reply, problem

NOT_HTTP = problem(400, "bad_request", "The request is not valid HTTP/1.1.")


class Reader:
    """Parses requests in httptools' `on_` callbacks. A refused one is delivered with no body."""

    def __init__(
        self,
        pool: Pool,
        screen: Callable[[Exchange], Reply | None],
        deliver: Callable[[Exchange], None],
        invite_body: Callable[[], None],
    ) -> None:
        self.is_midway = self.is_broken = False
        self.exchange = Exchange(0.0)
        self._pool = pool
        self._most_header_bytes = pool.limits.max_header_bytes
        self._screen, self._deliver, self._invite_body = screen, deliver, invite_body
        self._body = bytearray()
        self._header_bytes = 0
        self._undigested = 0  # bytes that httptools may be buffering for an unfinished header
        self._parser = self._new_parser()

    def feed(self, data: bytes) -> None:
        self._undigested += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if b"upgrade" not in self.exchange.headers:  # it is a CONNECT
                    return self.give_up(NOT_HTTP)
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self._undigested = 0  # those bytes may be mostly body, not headers
                too_long = self._has_long_headers()
                return self.give_up(self._pool.refuse("headers") if too_long else NOT_HTTP)
        if self.is_midway and self._has_long_headers():
            self.give_up(self._pool.refuse("headers"))

    def give_up(self, refusal: Reply) -> None:
        """Refuse the request and end the connection, as the next request's start is unknown."""
        if not self.is_midway:
            self.on_message_begin()
        self.is_broken, self.exchange.keep_alive = True, False
        self.exchange.headers.clear()
        self._refuse(refusal)

    def close(self) -> None:
        self._drop_body()
        del self._parser, self._deliver, self._invite_body  # cycles would wait for the collector

    def on_message_begin(self) -> None:
        self.exchange, self.is_midway, self._header_bytes = Exchange(perf_counter()), True, 0

    def on_url(self, part: bytes) -> None:
        self.exchange.target += part
        self._header_bytes += len(part)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.exchange.headers[name.lower()] = value.rstrip(b" \t")
        self._header_bytes += len(name) + len(value)

    def on_headers_complete(self) -> None:
        exchange, parser, pool = self.exchange, self._parser, self._pool
        self._undigested = 0
        if self._has_long_headers():
            raise ValueError("too long")
        if parser.should_upgrade():
            return
        exchange.method = parser.get_method().decode()
        exchange.path = unquote(httptools.parse_url(exchange.target).path.decode("ascii"))
        exchange.keep_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        size = int(exchange.headers.get(b"content-length", 0))
        refusal = self._screen(exchange) or pool.check_limits(exchange, size)
        if exchange.headers.get(b"expect", b"").lower() == b"100-continue":
            if refusal:
                exchange.keep_alive = False  # its body may or may not follow
            else:
                self._invite_body()
        if refusal:
            self._refuse(refusal)

    def on_body(self, chunk: bytes) -> None:
        self._undigested = 0
        if self.exchange.refusal:
            return
        if refusal := self._pool.check_limits(self.exchange, len(chunk)):
            return self._refuse(refusal)
        self._body += chunk
        self.exchange.held += len(chunk)
        self._pool.held += len(chunk)

    def on_message_complete(self) -> None:
        exchange = self.exchange
        if not exchange.method:
            return
        self.is_midway, self._undigested = False, 0
        if not exchange.refusal:
            exchange.body, exchange.received = bytes(self._body), perf_counter()
            self._body.clear()
            self._deliver(exchange)

    def _refuse(self, refusal: Reply) -> None:
        self._drop_body()
        if not self.exchange.refusal:
            self.exchange.refusal = refusal
            self._deliver(self.exchange)

    def _drop_body(self) -> None:
        if self.is_midway:
            self._pool.release(self.exchange)
            self._body.clear()

    def _has_long_headers(self) -> bool:
        size = max(self._header_bytes, self._undigested)
        return size > self._most_header_bytes or len(self.exchange.headers) > MOST_HEADERS

    def _without_upgrade(self) -> bytes:
        """Start a new parser, and return the request's head without `Upgrade` to feed to it."""
        # Java's client offers HTTP/2 with each request, and httptools then stops at the body.
        exchange, method = self.exchange, self._parser.get_method()
        del exchange.headers[b"upgrade"]
        lines = b"".join(HEADER_LINE % header for header in exchange.headers.items())
        self._parser = self._new_parser()
        return b"%s %s HTTP/1.1\r\n%s\r\n" % (method, exchange.target, lines)

    def _new_parser(self) -> httptools.HttpRequestParser:
        parser = httptools.HttpRequestParser(self)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # such data is ignored
        return parser
