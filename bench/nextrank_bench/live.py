"""Replays a log as it happened: the events and the cases in one order of time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from nextrank_bench import formats
from nextrank_bench.cases import CaseFile
from nextrank_bench.client import Client
from nextrank_bench.errors import BenchError
from nextrank_bench.past import just_before
from nextrank_bench.plan import Job
from nextrank_bench.results import Row
from nextrank_bench.service import ServiceInfo

if TYPE_CHECKING:
    from nextrank_bench.events import Events

BATCH = 1000
Step = Job | Callable[[], None]


def check_live(file: CaseFile, service: ServiceInfo, resumed: bool) -> None:
    if service.state is None:
        raise BenchError("--live needs a service with state: start it with `--state NEW_FOLDER`")
    for case in file.cases:
        if case.time is None:
            raise BenchError(f"{file.source.file}, line {case.line}: no time, which --live needs")
    assert file.start is not None
    if not resumed and service.state_reaches(just_before(file.start)):
        raise BenchError(
            f"the service's state already holds events up to "
            f"{formats.moment(service.state.last_event_time)}, and the cases begin at "
            f"{formats.moment(file.start)}, so its counters know what the users chose. "
            "Start the service with an empty `--state` for each live run"
        )


def live_steps(
    file: CaseFile, jobs: Iterable[Job], events: "Events", client: Client
) -> Iterator[Step]:
    """`jobs` come oldest first. Cases that are not scored were shown all the same."""
    feed = _Feed(events)
    pending = groupby(jobs, lambda job: job.case.time or 0)
    next_time, next_jobs = next(pending, (None, iter(())))
    ordered = sorted(file.cases, key=lambda case: (case.time, case.key))
    for time, cases in groupby(ordered, lambda case: case.time or 0):
        if next_time is None:
            return
        # A resumed run cannot go back: the service has seen what followed these cases.
        passed = client.service.state_reaches(just_before(time))
        if not passed:
            yield from (partial(client.post_events, batch) for batch in feed.before(time))
        if time == next_time:
            yield from () if passed else next_jobs
            next_time, next_jobs = next(pending, (None, iter(())))
        if not passed:
            yield from (partial(client.record_shown, case) for case in cases)


class _Feed:
    def __init__(self, events: "Events") -> None:
        self._events = events.in_order()
        self._next = next(self._events, None)

    def before(self, time: float) -> Iterator[list[Row]]:
        """Those not yet taken, in batches."""
        batch = []
        while self._next and self._next["time"] < just_before(time):
            batch.append(self._next)
            self._next = next(self._events, None)
            if len(batch) == BATCH:
                yield batch
                batch = []
        if batch:
            yield batch
