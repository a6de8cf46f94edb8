"""What was known before each case: the user's history, and how popular each item was."""

from bisect import bisect_left
from collections import Counter
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING

from nextrank_bench.case_line import Case, Item, item_id
from nextrank_bench.cases import CaseFile
from nextrank_bench.errors import BenchError
from nextrank_bench.results import PopularitySource, Target

if TYPE_CHECKING:
    from nextrank_bench.events import Events

# Two readers may round one moment to neighbouring floats.
HALF_A_MICROSECOND = 5e-7


def just_before(time: float) -> float:
    return time - HALF_A_MICROSECOND


class Past:
    def __init__(self, file: CaseFile, events: "Events | None") -> None:
        self._file, self._events = file, events
        users = {case.user_id for case in file.cases if case.history is None}
        self._by_user = events.of_users(users) if events else {}
        if self._by_user and not any(self._by_user.values()):
            raise BenchError(
                f"no user of {file.source.file}, such as {min(users)!r}, is in --events; "
                "check the ids, or name the column with --user-column"
            )

    def history(self, case: Case) -> list[Item] | None:
        """None where only the service can know it."""
        if case.history is not None or case.time is None or self._events is None:
            return case.history
        events = self._by_user[case.user_id]
        return [*events[: bisect_left(events, just_before(case.time), key=itemgetter("time"))]]

    def targets(self, case: Case) -> tuple[Target, ...]:
        seen = {item_id(item) for item in self.history(case) or ()}
        given = case.target_popularity if self.popularity_source == "target_popularity" else None
        ranks = dict(zip(case.targets, case.retriever_ranks, strict=False))
        return tuple(
            Target(
                retriever_rank=ranks.get(name),
                popularity=self.counts[name] if given is None else given,
                repeat=name in seen,
            )
            for name in case.targets
        )

    @cached_property
    def popularity_source(self) -> PopularitySource:
        if all(case.target_popularity is not None for case in self._file.cases):
            return "target_popularity"
        return "events" if self._events and self._file.start is not None else "histories"

    @cached_property
    def counts(self) -> Counter[str]:
        """Each item's events before the first case, or else its count over the file's histories."""
        if self._events and self._file.start is not None:
            return self._events.item_counts(just_before(self._file.start))
        return Counter(item_id(item) for case in self._file.cases for item in case.history or ())
