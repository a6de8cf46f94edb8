"""Computes what a backend needs of unseen text before its turn, so that it holds nobody up."""

import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from nextrank.backends.base import Query
from nextrank.engine.answer import Spent
from nextrank.engine.capacity import Admission
from nextrank.engine.served import ServedBackend
from nextrank.errors import BackendError
from nextrank.numeric.arrays import Floats
from nextrank.schema.items import ItemText
from nextrank.telemetry.logs import log_crash
from nextrank.text.queries import as_texts, mean_direction
from nextrank.text.table import Array, TextTable

TEXTS_A_TURN = 32  # requests take turns, so one with few new texts can overtake one with many


class NewText:
    """Computes unseen text on one thread per table, as words are far quicker than embeddings."""

    def __init__(self) -> None:
        self._workers: defaultdict[TextTable, _Worker] = defaultdict(_Worker)

    async def prepare(
        self, served: ServedBackend, query: Query, spent: Spent, admission: Admission
    ) -> None:
        """Attach the rows for new text to the query, as a cache may lose them before its turn."""
        first = len(query.history) - served.backend.text_history
        texts = [text for place, text in query.history.own_texts.items() if place >= first]
        texts += query.candidates.own_texts.values()
        query.history.computed = computed = query.candidates.computed
        for table in served.backend.slow_tables:
            rows = computed.setdefault(table, {})
            wanted = [text for text in dict.fromkeys(texts) if text not in rows]
            rows |= table.at_hand(wanted, query.cache)
            if missing := [text for text in wanted if text not in rows]:
                admission.enter(served.name, served.text_queue)
                rows |= await self._workers[table].compute(
                    served, table, missing, query.cache, spent
                )

    async def embedded(
        self, served: ServedBackend, search: str, use_cache: bool, spent: Spent
    ) -> Floats | None:
        """Return a search's embedding, if this backend reads meanings."""
        if (table := served.backend.embeddings) is None:
            return None
        rows = table.at_hand(texts := as_texts(search), use_cache)
        if missing := [text for text in texts if text not in rows]:
            rows |= await self._workers[table].compute(served, table, missing, use_cache, spent)
        return mean_direction([rows[text] for text in texts])

    def stalled_s(self, served: ServedBackend) -> float:
        since = [self._workers[table].busy_since for table in served.backend.slow_tables]
        return max((perf_counter() - each for each in since if each), default=0.0)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.thread.shutdown(wait=False, cancel_futures=True)


class _Worker:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "new-text")
        self.busy_since: float | None = None

    async def compute(
        self,
        served: ServedBackend,
        table: TextTable,
        texts: list[ItemText],
        use_cache: bool,
        spent: Spent,
    ) -> dict[ItemText, Array]:
        rows: dict[ItemText, Array] = {}
        loop, arrived, busy_s = asyncio.get_running_loop(), perf_counter(), 0.0

        def turn(chunk: list[ItemText]) -> float:
            self.busy_since = started = perf_counter()
            try:
                rows.update(table.computed(chunk, use_cache))
            finally:
                self.busy_since = None
            return perf_counter() - started

        try:
            for start in range(0, len(texts), TEXTS_A_TURN):
                chunk = texts[start : start + TEXTS_A_TURN]
                busy_s += await loop.run_in_executor(self.thread, turn, chunk)
        except Exception as error:
            log_crash(f"{served.name} crashed on new text.", error)
            raise BackendError(f"{served.name} failed with {type(error).__name__}.") from None
        finally:
            spent.backend_s += busy_s
            spent.queue_s += perf_counter() - arrived - busy_s
        return rows
