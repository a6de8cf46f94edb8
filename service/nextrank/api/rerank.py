"""POST /rerank, as a plain ASGI app: a framework's routing would cost more than a refusal does."""

import asyncio
from functools import partial
from time import perf_counter
from typing import Any

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from nextrank.api.replies import Reply, TooLargeError, problem, status_of
from nextrank.engine.engine import Engine
from nextrank.engine.parsing import RequestParser
from nextrank.engine.request import Spent
from nextrank.errors import BackendError, NextrankError
from nextrank.metrics import Metrics, k_bucket
from nextrank.settings import Settings

CLIENT_LEFT = 499  # nginx's status for it; nobody is there to receive it
WATCH_AFTER_S = 0.01
LARGE_BODY = 256 * 1024  # parsing more than this on the loop would hold up other requests


class RerankRoute:
    def __init__(self, engine: Engine, settings: Settings, metrics: Metrics) -> None:
        self.parser = RequestParser(settings)
        self._engine = engine
        self._max_body_bytes = settings.max_body_bytes
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Fills in `scope["log"]`, from which the gateway writes the log line and counts it."""
        spent, log = Spent(perf_counter()), scope["log"]
        try:
            reply = await self._reply(scope, receive, spent)
        except ClientDisconnect:
            log["status"] = CLIENT_LEFT
            return
        except NextrankError as error:
            log["code"] = error.code
            if isinstance(error, BackendError):
                log["detail"] = str(error)
            billed = {"usage": spent.usage} if spent.usage else {}
            reply = problem(status_of(error), error.code, str(error), **billed)
        await reply(scope, receive, send)

    async def _reply(self, scope: Scope, receive: Receive, spent: Spent) -> Reply:
        body = await self._read_body(scope, receive)
        parse = partial(self.parser.parse, path=scope["path"])
        request = parse(body) if len(body) < LARGE_BODY else await asyncio.to_thread(parse, body)
        name, log = self._engine.route(request)[1].name, scope["log"]
        log["backend"], log["k"] = name, len(request.candidates)
        with DisconnectWatch(receive):
            answer = await self._engine.rerank(request, spent)
        if answer.fallback:
            log["answered_by"], log["fallback"] = answer.backend, answer.fallback.reason
        total_s, k = perf_counter() - spent.started, k_bucket(len(request.candidates))
        self._metrics.duration(name, k).observe(total_s)
        self._metrics.queue(name, k).observe(spent.queue_s)
        document = answer.document(spent, total_s)
        return Reply(200, orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))

    async def _read_body(self, scope: Scope, receive: Receive) -> bytes:
        for name, value in scope["headers"]:
            if name == b"content-length":
                self._check_size(int(value))
        chunks, size = [], 0
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message["body"])
            self._check_size(size := size + len(message["body"]))
            if not message.get("more_body"):
                return b"".join(chunks)

    def _check_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            raise TooLargeError(f"The body is over the limit of {self._max_body_bytes} bytes.")


class DisconnectWatch:
    """Interrupts its block with ClientDisconnect when the caller leaves.

    Watching takes a task, which most requests finish too soon to need, so it starts late.
    """

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._left = False

    def __enter__(self) -> None:
        self._pending: asyncio.TimerHandle | asyncio.Task[None]
        self._pending = asyncio.get_running_loop().call_later(
            WATCH_AFTER_S, self._start, asyncio.current_task()
        )

    def __exit__(self, *error: object) -> None:
        self._pending.cancel()
        if self._left:
            raise ClientDisconnect

    def _start(self, work: asyncio.Task[Any] | None) -> None:
        self._pending = asyncio.create_task(self._watch(work))

    async def _watch(self, work: asyncio.Task[Any] | None) -> None:
        await self._receive()  # the body has been read, so only a disconnect can follow
        self._left = work is not None and work.cancel()
