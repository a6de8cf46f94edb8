"""Cases to judge on, with lists that no contender retrieved."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextrank.arrays import Bools, Ints, Times
from nextrank.fitting.options import TrainOptions
from nextrank.schema.cases import Case
from nextrank.schema.columns import Entries
from nextrank.schema.event_types import is_return
from nextrank.schema.events import EventLog, Sequences
from nextrank.schema.items import Mention
from nextrank.schema.sources import Sources

FEWEST_USERS = 30
MOST_CASES = 1500
LARGEST_SHARE = 0.2  # of the log, so that the trial model learns from most of it
LIST_SIZE = 500
LONGEST_HISTORY = 1000


class Exam(NamedTuple):
    cut: float
    sources: Sources  # up to the cut, to learn from
    cases: list[Case]  # after it


def recent_exam(sources: Sources, options: TrainOptions, after: float) -> Exam | None:
    """None if too few users did anything later than `after`."""
    log = sources.log
    if log.times is None:
        return None
    after = max(after, float(np.quantile(log.times, 1 - LARGEST_SHARE, method="lower")))
    if sources.cases:
        cut, cases = _recent_lists(sources.cases, after)
    else:
        cut, cases = _recent_baskets(log, log.times, options, after)
    if not are_enough(cases):
        return None
    earlier = [case for case in sources.cases if case.time is not None and case.time <= cut]
    kept = Sources(_only(log, log.times <= cut), sources.items, earlier)
    return Exam(cut, kept, list(_with_histories(cases, log, log.times)))


def are_enough(cases: Sequence[Case]) -> bool:
    return len({case.user_id or place for place, case in enumerate(cases)}) >= FEWEST_USERS


def with_drawn_lists(cases: Sequence[Case], items: Sequence[str], mask_seen: bool) -> list[Case]:
    """The targets among items drawn evenly, which stands for ranking the whole catalog."""
    rng, made = np.random.default_rng(0), []
    for case in cases:
        drawn = rng.choice(len(items), min(LIST_SIZE, len(items)), replace=False).tolist()
        ids = {*case.targets, *map(items.__getitem__, drawn)}
        if mask_seen:
            ids -= set(Entries.of(case.history or []).ids)
        made.append(replace(case, retrieved=rng.permutation(sorted(ids)).tolist()))
    return made


def _recent_lists(cases: Sequence[Case], after: float) -> tuple[float, list[Case]]:
    recent = [
        (case.time, case)
        for case in cases
        if case.time is not None
        and case.time > after
        and set(case.targets).intersection(case.shown or Entries.of(case.retrieved).ids)
    ]
    cut = _cut(np.array([time for time, _ in recent]), after)
    return cut, [case for time, case in recent if time > cut]


def _recent_baskets(
    log: EventLog, times: Times, options: TrainOptions, after: float
) -> tuple[float, list[Case]]:
    events = np.flatnonzero((times > after) & _is_target(log, options))
    users = log.sequences.users[events]
    starts = np.flatnonzero(np.diff(users, prepend=-1) | (np.diff(times[events], prepend=0) != 0))
    basket_times, ends = times[events[starts]], np.append(starts[1:], len(events))
    cut, cases = _cut(basket_times, after), []
    for basket in np.flatnonzero(basket_times > cut):
        targets = _ids(log, events[starts[basket] : ends[basket]])
        user_id = log.user_ids[users[starts[basket]]]
        cases.append(Case(user_id, float(basket_times[basket]), None, [], targets))
    return cut, cases


def _cut(times: Times, after: float) -> float:
    """As late as leaves MOST_CASES, but never so late that a crowded moment leaves none."""
    if len(times) <= MOST_CASES:
        return after
    return float(times[times < np.sort(times)[-MOST_CASES]].max(initial=after))


def _is_target(log: EventLog, options: TrainOptions) -> Bools:
    if log.types is None:
        return np.ones(len(log.sequences.items), np.bool_)
    chosen = options.target_types or [name for name in log.type_names if not is_return(name)]
    wanted: Bools = np.isin(log.type_names, [*chosen, ""])[log.types]
    return wanted


def _with_histories(cases: list[Case], log: EventLog, times: Times) -> Iterator[Case]:
    users = {user_id: user for user, user_id in enumerate(log.user_ids)}
    for case in cases[:: max(len(cases) // MOST_CASES, 1)]:
        if case.history is not None or case.user_id not in users or case.time is None:
            yield case
            continue
        start, end = log.sequences.offsets[users[case.user_id] :][:2]
        events = np.arange(start, start + times[start:end].searchsorted(case.time))
        events = events[-LONGEST_HISTORY:]
        types = [None] * len(events) if log.types is None else _names(log, log.types[events])
        columns = zip(_ids(log, events), times[events].tolist(), types, strict=True)
        yield replace(
            case, history=[Mention(item, time=at, type=kind) for item, at, kind in columns]
        )


def _ids(log: EventLog, events: Ints) -> list[str]:
    return [log.item_ids[item] for item in log.sequences.items[events].tolist()]


def _names(log: EventLog, types: Ints) -> Sequence[str | None]:
    return [log.type_names[kind] or None for kind in types.tolist()]


def _only(log: EventLog, kept: Bools) -> EventLog:
    users, lengths = np.unique(log.sequences.users[kept], return_counts=True)
    items, places = np.unique(log.sequences.items[kept], return_inverse=True)
    return EventLog(
        [log.user_ids[user] for user in users.tolist()],
        [log.item_ids[item] for item in items.tolist()],
        Sequences(np.concatenate([[0], np.cumsum(lengths)]), places),
        None if log.times is None else log.times[kept],
        None if log.types is None else log.types[kept],
        log.type_names,
    )
