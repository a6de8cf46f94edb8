"""Keeps a run's spending within `--max-cost`."""

import math
from collections import Counter

from nextrank_bench.results import Record, Run
from nextrank_bench.service import HOSTED_TYPES

# Until a hosted backend has answered once, all that is known is that it is not free.
SOME_COST = 1e-9


class Budget:
    """Expects each request to cost as much as the dearest of its backend and K so far."""

    def __init__(self, run: Run) -> None:
        self._run = run
        limit = run.summary.settings.max_cost
        self._limit = math.inf if limit is None else limit
        self._in_flight: Counter[tuple[str, int]] = Counter()
        self._dearest = {
            (backend.name, k): SOME_COST if backend.type in HOSTED_TYPES else 0
            for backend in run.summary.service.backends
            for k in run.summary.settings.k
        }
        for records in run.records.values():
            for record in records.values():
                self._learn(record)

    def reserve(self, backend: str, k: int) -> bool:
        promised = sum(self._dearest[key] * count for key, count in self._in_flight.items())
        if self._run.cost_usd + promised + self._dearest[backend, k] > self._limit + 1e-12:
            return False
        self._in_flight[backend, k] += 1
        return True

    def settle(self, record: Record) -> None:
        self._in_flight[record.backend, record.k] -= 1
        self._learn(record)

    def _learn(self, record: Record) -> None:
        key = record.backend, record.k
        self._dearest[key] = max(self._dearest[key], record.cost_usd or 0)
