"""Defines the base of backends that compute in this process."""

import asyncio
import threading
import time
from abc import abstractmethod
from contextlib import suppress
from queue import SimpleQueue

from nextrank.backends.base import Backend, Query, Scores
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings

Outcome = asyncio.Future[Scores | Exception]


class ThreadedBackend(Backend):
    """Computes quick queries on the event loop, and the rest on a thread of its own.

    Two calls of `compute` can therefore overlap. The thread is a bare one because an executor's two
    futures and their locks double the cost of the hand-over.
    """

    quick_candidates = 1000

    def __init__(self, settings: BackendSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        self._jobs: SimpleQueue[tuple[Query, Outcome] | None] = SimpleQueue()
        self._busy_since: float | None = None
        threading.Thread(target=self._work, name=type(self).__name__, daemon=True).start()

    @abstractmethod
    def compute(self, query: Query) -> Scores: ...

    async def score(self, query: Query) -> Scores:
        if self.is_quick(query):
            return self.compute(query)
        outcome: Outcome = asyncio.get_running_loop().create_future()
        self._jobs.put((query, outcome))
        result = await outcome
        if isinstance(result, Exception):
            raise result
        return result

    def stalled_s(self) -> float:
        since = self._busy_since
        return 0.0 if since is None else time.monotonic() - since

    async def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for query, outcome in iter(self._jobs.get, None):
            if not outcome.cancelled():
                result = self._run(query)
                with suppress(RuntimeError):  # the loop has closed
                    outcome.get_loop().call_soon_threadsafe(_deliver, outcome, result)

    def _run(self, query: Query) -> Scores | Exception:
        self._busy_since = time.monotonic()
        try:
            return self.compute(query)
        except Exception as error:
            return error
        finally:
            self._busy_since = None


def _deliver(outcome: Outcome, result: Scores | Exception) -> None:
    if not outcome.cancelled():
        outcome.set_result(result)
