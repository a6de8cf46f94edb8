"""Builds the gate's evaluations from events and lists that are newer than both models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from nextrank.numeric.arrays import Bools, Times
from nextrank.schema.cases import Case
from nextrank.schema.event_types import is_return
from nextrank.schema.events import EventLog, Sequences
from nextrank.schema.sources import Sources
from nextrank.schema.subject import KINDS, Kind, Subject
from nextrank.training.gate.pasts import Pasts
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.split import spread

FEWEST_USERS = 30
MOST_CASES = 1500
LARGEST_SHARE = 0.2  # of the log, so that the new model learns from most of it
FOLLOWS_WITHIN_S = 1800  # an event so soon after a list says what its user wanted then
PROBES = 200

JudgedOn = Literal["later events", "logged clicks", "held-out cases"]


class Evaluation(NamedTuple):
    """An evaluation holds cases of one kind. One without `retrieved` ranks the whole catalog."""

    kind: Kind
    judged_on: JudgedOn
    cases: list[Case]


class Trial(NamedTuple):
    cut: float
    sources: Sources  # up to the cut, to learn from
    evaluations: list[Evaluation]  # after it


def recent_trial(sources: Sources, options: TrainOptions, after: float) -> Trial | None:
    """Split the data later than `after` into a half to learn from and a half to judge on.

    Return None if the log has no times, or if too few users did anything since.
    """
    log = sources.log
    if log.times is None:
        return None
    after = max(after, float(np.quantile(log.times, 1 - LARGEST_SHARE, method="lower")))
    pasts, is_target = Pasts(log), _is_target(log, options)
    baskets = _baskets(log, log.times, is_target & (log.times > after))
    lists = [case for case in sources.cases if case.kind and (case.time or after) > after]
    groups = [baskets, *([c for c in lists if c.kind == kind and c.chosen()] for kind in KINDS)]
    cuts = [cut for group in groups if (cut := _middle(group, after)) is not None]
    if not cuts:
        return None
    cut = min(cuts)
    baskets, lists = ([c for c in each if (c.time or cut) > cut] for each in (baskets, lists))
    evaluations = [
        Evaluation(evaluation.kind, evaluation.judged_on, spread(evaluation.cases, MOST_CASES))
        for kind in kinds_asked(sources)
        for evaluation in _evaluations(
            kind, baskets, [c for c in lists if c.kind == kind], pasts, is_target
        )
        if are_enough(evaluation.cases)
    ]
    earlier = [case for case in sources.cases if case.time is None or case.time <= cut]
    return Trial(
        cut, replace(sources, log=_only(log, log.times <= cut), cases=earlier), evaluations
    )


def kinds_asked(sources: Sources) -> list[Kind]:
    """Return the logged kinds of request, and always `recommend`, which stands for any other."""
    asked = {"recommend", *(case.kind for case in sources.cases)}
    return [kind for kind in KINDS if kind in asked]


def probes(sources: Sources, kind: Kind, time: float | None) -> list[Case]:
    """Return typical requests, without targets: they only measure how much rankings changed."""
    log = sources.log
    if kind == "rerank":
        lists = [case for case in sources.cases if case.kind == kind]
        return [replace(case, time=time) for case in lists[-PROBES:]]
    if kind == "similar":
        best_sellers = (-np.bincount(log.sequences.items)).argsort(kind="stable")[:PROBES]
        subjects = (Subject(log.item_ids[item]) for item in best_sellers)
        return [Case(None, time, [], [], [], subject=s, retriever="nextrank") for s in subjects]
    last_seen = np.zeros(len(log.user_ids))
    if log.times is not None:
        last_seen = log.times[log.sequences.offsets[1:] - 1]
    users = last_seen.argsort(kind="stable")[-PROBES:]
    return [Case(log.user_ids[user], time, None, [], [], retriever="nextrank") for user in users]


def are_enough(cases: Sequence[Case]) -> bool:
    return len({case.user_id or place for place, case in enumerate(cases)}) >= FEWEST_USERS


def _evaluations(
    kind: Kind, baskets: list[Case], lists: list[Case], pasts: Pasts, is_target: Bools
) -> Iterator[Evaluation]:
    """Yield the evaluation on later events, which favours no model, then that on clicks."""
    if kind == "recommend":
        later = baskets
    elif kind == "similar":
        later = [_about_one_item(basket, pasts) for basket in spread(baskets, MOST_CASES)]
    else:
        later = [_with_what_followed(case, pasts, is_target) for case in lists]
        later = [case for case in later if case.chosen()]
    yield Evaluation(kind, "later events", later)
    yield Evaluation(
        kind, "logged clicks", [c for c in lists if c.shown is not None and c.chosen()]
    )


def _about_one_item(basket: Case, pasts: Pasts) -> Case:
    """Return a case that asks for a basket's rest by one item, or a lone item by the previous."""
    seed, *others = basket.targets
    if not others:
        seed, others = pasts.before(basket.user_id, basket.time).ids[-1], basket.targets
    return replace(basket, subject=Subject(seed), targets=others, history=[])


def _with_what_followed(case: Case, pasts: Pasts, is_target: Bools) -> Case:
    """Return the case with all that its user took soon after as targets, shown or not."""
    if case.shown is None or case.time is None:
        return case
    taken = pasts.between(case.user_id, case.time, case.time + FOLLOWS_WITHIN_S, is_target)
    return replace(case, shown=None, targets=[*case.targets, *taken])


def _baskets(log: EventLog, times: Times, chosen: Bools) -> list[Case]:
    """Return the chosen events as cases, one for each basket that has a history."""
    events = np.flatnonzero(chosen)
    users = log.sequences.users[events]
    starts = np.flatnonzero(np.diff(users, prepend=-1) | (np.diff(times[events], prepend=0) != 0))
    cases = []
    for user, basket in zip(users[starts], np.split(events, starts[1:]), strict=False):
        if (time := float(times[basket[0]])) > times[log.sequences.offsets[user]]:
            targets = [log.item_ids[item] for item in log.sequences.items[basket].tolist()]
            cases.append(Case(log.user_ids[user], time, None, [], targets, retriever="nextrank"))
    return cases


def _middle(cases: Sequence[Case], after: float) -> float | None:
    """Return the cut before the newer half of the cases (MOST_CASES at most), if enough users."""
    times = np.sort(np.array([case.time for case in cases], np.float64))
    if len(times) < FEWEST_USERS:
        return None
    first_judged = times[-min(len(times) // 2, MOST_CASES)]
    cut = float(times[times < first_judged].max(initial=after))
    return cut if are_enough([case for case in cases if (case.time or cut) > cut]) else None


def _is_target(log: EventLog, options: TrainOptions) -> Bools:
    if log.types is None:
        return np.ones(len(log.sequences.items), np.bool_)
    chosen = options.target_types or [name for name in log.type_names if not is_return(name)]
    wanted: Bools = np.isin(log.type_names, [*chosen, ""])[log.types]
    return wanted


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
