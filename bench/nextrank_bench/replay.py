"""Sends a run's pending requests and records each answer as it comes."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from threading import Condition, Thread
from typing import BinaryIO

from tqdm import tqdm

from nextrank_bench import store
from nextrank_bench.answers import NO_HISTORY
from nextrank_bench.budget import Budget
from nextrank_bench.client import UNAUTHORIZED, UNREACHABLE, Client
from nextrank_bench.errors import BenchError
from nextrank_bench.lists import ListJudge
from nextrank_bench.live import Step, live_steps
from nextrank_bench.past import share_new
from nextrank_bench.plan import Job, Plan
from nextrank_bench.results import Record, Run, Status
from nextrank_bench.service import HOSTED_TYPES

UNREACHABLE_LIMIT = 10


class Replay:
    """Requests go out from threads, so that an interrupt never drops an answer already paid for."""

    def __init__(self, run: Run, plan: Plan, client: Client, log: BinaryIO) -> None:
        self.error: Exception | None = None
        self._run, self._client, self._log = run, client, log
        self._settings = plan.settings
        self._backends = {backend.name: backend for backend in run.summary.service.backends}
        jobs = plan.pending(run)
        self._steps: Iterator[Step] = jobs
        if plan.settings.live and plan.events:
            self._steps = live_steps(plan.files[0], jobs, plan.events, client)
        self._judge = ListJudge(client, plan.pasts) if plan.settings.judges_lists else None
        self._budget = Budget(run)
        self._state = Condition()
        self._end: Status | None = None  # once set, nothing more is sent
        self._sent: Counter[tuple[str, int]] = Counter()
        self._in_flight = self._failed = self._unreachable = 0
        answers = [record for cell in run.records for record in run.answers(cell).values()]
        self._models = {record.backend: record.model for record in answers if self._ranked(record)}
        self._progress = tqdm(
            total=plan.size(),
            initial=len(answers),
            unit="req",
            mininterval=0.2 if sys.stderr.isatty() else 30,
            maxinterval=60,
        )

    def go(self) -> Status:
        with self._progress:
            try:
                for _ in range(self._settings.concurrency):
                    Thread(target=self._work, daemon=True).start()
                return self._wait()
            except KeyboardInterrupt:
                self._end = "interrupted"
                message = "Waiting for the requests in flight; interrupt again to drop them."
                self._progress.write(message, file=sys.stderr)
                return self._wait()

    def _wait(self) -> Status:
        with self._state:
            while self._end is None or self._in_flight:
                self._state.wait(1)
            return self._end

    def _work(self) -> None:
        while step := self._take():
            try:
                step()
            except Exception as error:  # the caller raises it again, once the summary is written
                self._end, self.error = "stopped", self.error or error
            with self._state:
                self._in_flight -= 1
        with self._state:
            self._state.notify()

    def _take(self) -> Callable[[], None] | None:
        with self._state:
            if self._end or (step := next(self._steps, None)) is None:
                self._end = self._end or "complete"
                return None
            if isinstance(step, Job):
                key = step.cell.backend, step.cell.k
                if not self._budget.reserve(*key):
                    self._end = "max_cost"
                    return None
                self._sent[key] += 1
                step = partial(self._send, step, self._sent[key] <= self._settings.warmup)
            self._in_flight += 1
            return step

    def _send(self, job: Job, warmup: bool) -> None:
        fields = self._client.rank(job, by_user_id=self._settings.live)
        top = fields.pop("top", ())
        fields["new_to_user"] = share_new(top, job.history)
        if self._judge:
            fields |= {"top": top, **self._judge.judge(job, top)}
        user, key = job.case.user_id, job.case.key
        case = None if key == user else key
        self._keep(Record(**job.cell._asdict(), user=user, case=case, warmup=warmup, **fields))

    def _keep(self, record: Record) -> None:
        with self._state:
            changed = self._changed_model(record)
            if changed:
                record = replace(record, rank=None, ranks=(), error="model_changed", detail=changed)
            store.append(self._log, record)
            self._run.add(record)
            self._budget.settle(record)
            self._show(record)
            self._unreachable = self._unreachable + 1 if record.error == UNREACHABLE else 0
            if changed or record.error == UNAUTHORIZED:
                raise BenchError(record.detail)
            if self._unreachable >= UNREACHABLE_LIMIT:
                raise BenchError(self._client.lost(record.detail))

    def _changed_model(self, record: Record) -> str | None:
        if not self._ranked(record):
            return None
        first = self._models.setdefault(record.backend, record.model)
        if first == record.model:
            return None
        listed = self._backends[record.backend].model
        return (
            f"{record.backend} now answers with {record.model or listed}, after "
            f"{first or listed}; results of two models are not mixed, so choose another --out"
        )

    def _ranked(self, record: Record) -> bool:
        """A hosted backend orders a lone candidate itself, and then names no vendor's model."""
        hosted = self._backends[record.backend].type in HOSTED_TYPES
        answered = record.error is None and NO_HISTORY not in record.warnings
        return answered and (record.input_tokens > 0 or not hosted)

    def _show(self, record: Record) -> None:
        self._failed += record.error is not None
        if record.error or record.cost_usd:
            spent = f", ${self._run.cost_usd:.4f}" if self._run.cost_usd else ""
            self._progress.set_postfix_str(f"{self._failed} failed{spent}", refresh=False)
        self._progress.update()
