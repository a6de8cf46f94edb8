"""What was known before each case: the user's history, and how popular each item was."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import orjson

from nextrank.data.case_lines import SentItem, id_in
from nextrank_bench.case_line import Case
from nextrank_bench.cases import CaseFile
from nextrank_bench.errors import BenchError
from nextrank_bench.results import PopularitySource, Target

if TYPE_CHECKING:
    from nextrank_bench.events import Events

# Two readers may round one moment to neighbouring floats.
HALF_A_MICROSECOND = 5e-7


def just_before(time: float) -> float:
    return time - HALF_A_MICROSECOND


@dataclass(frozen=True, slots=True)
class History:
    """The start of a user's events. Their cases share the rest, which is encoded only once."""

    items: Sequence[SentItem | orjson.Fragment]  # oldest first
    first_places: Mapping[str, int]  # by id
    length: int

    def __contains__(self, name: str) -> bool:
        return self.first_places.get(name, self.length) < self.length

    def newest(self, limit: int | None) -> Sequence[SentItem | orjson.Fragment]:
        return self.items[max(self.length - (limit or self.length), 0) : self.length]


def share_new(ids: Sequence[str], history: History | None) -> float | None:
    """Return the share of these items that are not in the history, if both are known."""
    if history is None or not ids:
        return None
    return sum(name not in history for name in ids) / len(ids)


def _history(items: Sequence[SentItem | orjson.Fragment], ids: Sequence[str]) -> History:
    backwards = zip(reversed(ids), reversed(range(len(ids))), strict=True)
    return History(items, dict(backwards), len(ids))


class Past:
    def __init__(self, file: CaseFile, events: "Events | None") -> None:
        self._file, self._events = file, events
        users = {case.user_id for case in file.cases if case.history is None}
        self._by_user = {
            user: (times, _history(list(map(orjson.Fragment, encoded)), ids))
            for user, times, ids, encoded in (events.of_users(users) if events else ())
        }
        if events and users and not self._by_user:
            raise BenchError(
                f"no user of {file.source.file}, such as {min(users)!r}, is in --events; "
                "check the ids, or name the column with --user-column"
            )

    def history(self, case: Case) -> History | None:
        """None where only the service can know it."""
        if case.history is not None:
            return _history(case.history, [id_in(item) for item in case.history])
        if self._events is None or case.time is None:
            return None
        times, whole = self._by_user.get(case.user_id) or ([], _history([], []))
        return History(whole.items, whole.first_places, bisect_left(times, just_before(case.time)))

    def targets(self, case: Case, history: History | None) -> tuple[Target, ...]:
        given = case.target_popularity if self.popularity_source == "target_popularity" else None
        ranks = dict(zip(case.targets, case.retriever_ranks, strict=False))
        return tuple(
            Target(
                retriever_rank=ranks.get(name),
                popularity=self.counts[name] if given is None else given,
                repeat=history is not None and name in history,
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
        return Counter(id_in(item) for case in self._file.cases for item in case.history or ())
