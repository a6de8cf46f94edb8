"""Provides `Reranker`, which runs the service's engine in the caller's process."""

import asyncio
import os
import threading
import weakref
from concurrent.futures import Future
from time import perf_counter
from typing import Any, Self, TypeVar

from nextrank import calls
from nextrank.calls import Call, awaitable, blocking
from nextrank.engine.answer import Spent, encode
from nextrank.engine.engine import Engine
from nextrank.engine.loading import load_engine
from nextrank.engine.parsing import RequestParser
from nextrank.errors import UnavailableError
from nextrank.settings import load_settings

T = TypeVar("T")
LONGEST_CLOSE_S = 30


class Reranker:
    """Ranks in this process. Make one with `load`; it is safe to share between threads.

    The engine has an event loop on a thread of its own, so the caller's may be running or not.
    """

    def __init__(self, engine: Engine, parser: RequestParser) -> None:
        self._engine = engine
        self._parser = parser
        self._process = os.getpid()
        self._loop = loop = asyncio.new_event_loop()
        self._submitting = threading.Lock()
        thread = threading.Thread(target=_run, args=(loop, engine), name="nextrank", daemon=True)
        thread.start()
        self._stop = weakref.finalize(self, _stop, loop, thread)  # at exit too

    @classmethod
    def load(cls, bundle: str | os.PathLike[str] | None = None, **settings: Any) -> Self:
        """Load from the service's settings or a TOML `config`. NEXTRANK_ variables are ignored."""
        checked = load_settings({"bundle": bundle, **settings}, environment={})
        return cls(load_engine(checked), RequestParser(checked))

    rerank = blocking(calls.rerank)
    arerank = awaitable(calls.rerank)
    recommend = blocking(calls.recommend)
    arecommend = awaitable(calls.recommend)

    def close(self) -> None:
        """Wait for running calls and for the ranking log, then stop the engine."""
        with self._submitting:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _send(self, call: Call[T]) -> T:
        answer = self._submit(call)
        try:
            return call.read(answer.result())
        finally:
            answer.cancel()  # after Ctrl-C, nobody waits for it

    async def _asend(self, call: Call[T]) -> T:
        return call.read(await asyncio.wrap_future(self._submit(call)))

    def _submit(self, call: Call[Any]) -> Future[bytes]:
        if os.getpid() != self._process:
            raise UnavailableError("A Reranker does not survive a fork. Load one in each process.")
        spent, request = Spent(), self._parser.parse(call.body or b"", call.path)

        async def answer() -> bytes:
            ranked = await self._engine.rerank(request, spent)
            return encode(ranked.document(spent, perf_counter() - spent.started))

        with self._submitting:
            if not self._stop.alive:
                raise UnavailableError("This Reranker has been closed.")
            return asyncio.run_coroutine_threadsafe(answer(), self._loop)


def _stop(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    loop.call_soon_threadsafe(loop.stop)
    if thread is not threading.current_thread():
        thread.join(LONGEST_CLOSE_S)


def _run(loop: asyncio.AbstractEventLoop, engine: Engine) -> None:
    loop.run_forever()
    if running := asyncio.all_tasks(loop):
        loop.run_until_complete(asyncio.wait(running))
    loop.run_until_complete(engine.close())
    loop.close()
