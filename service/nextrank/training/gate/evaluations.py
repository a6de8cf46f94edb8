"""Builds the gate's evaluations from events and lists that are newer than both models."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Literal, NamedTuple

import numpy as np

from nextrank.numeric.arrays import Bools
from nextrank.schema.cases import Case
from nextrank.schema.event_types import BY_NAME
from nextrank.schema.events import EventLog
from nextrank.schema.ids import ids_of_key
from nextrank.schema.pasts import Pasts
from nextrank.schema.sources import Sources
from nextrank.schema.subject import KINDS, Kind, Subject
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.dataset import target_types_of
from nextrank.training.prepare.split import spread

FEWEST_USERS = 30
MOST_CASES = 1500
LARGEST_SHARE = 0.2  # of the log, so that the new model learns from most of it
FOLLOWS_WITHIN_S = 1800  # an event so soon after a list says what its user wanted then
PROBES = 200
LARGEST_CART = 10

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
    pasts, wanted = Pasts(log), target_types_of(log, options)
    baskets, searches = _baskets(log, wanted, after), _searches(log, after)
    lists = [case for case in sources.cases if case.kind and (case.time or after) > after]
    groups = [
        baskets,
        searches,
        *([c for c in lists if c.kind == kind and c.chosen()] for kind in KINDS),
    ]
    cuts = [cut for group in groups if (cut := _middle(group, after)) is not None]
    if not cuts:
        return None
    cut = min(cuts)
    baskets, searches, lists = (
        [case for case in each if (case.time or cut) > cut] for each in (baskets, searches, lists)
    )
    evaluations = [
        Evaluation(evaluation.kind, evaluation.judged_on, spread(evaluation.cases, MOST_CASES))
        for kind in kinds_asked(sources)
        for evaluation in _evaluations(
            kind,
            searches if kind == "search" else baskets,
            [c for c in lists if c.kind == kind],
            pasts,
            wanted,
        )
        if are_enough(evaluation.cases)
    ]
    earlier = [case for case in sources.cases if case.time is None or case.time <= cut]
    return Trial(
        cut, replace(sources, log=log.only(log.times <= cut, cut), cases=earlier), evaluations
    )


def kinds_asked(sources: Sources) -> list[Kind]:
    """Return the kinds that are logged or that events teach. `recommend` stands for any other."""
    log, asked = sources.log, {"recommend", *(case.kind for case in sources.cases)}
    asked |= {"search"} if log.queries else set()
    asked |= {"cart"} if log.orders else set()
    return [kind for kind in KINDS if kind in asked]


def probes(sources: Sources, kind: Kind, time: float | None) -> list[Case]:
    """Return typical requests, without targets: they only measure how much rankings changed."""
    log = sources.log
    if kind in ("rerank", "hits"):
        lists = [case for case in sources.cases if case.kind == kind]
        return [replace(case, time=time) for case in lists[-PROBES:]]
    if kind != "recommend":
        subjects = _commonest_subjects(sources, kind)
        return [Case(None, time, [], [], [], subject=s, retriever="nextrank") for s in subjects]
    last_seen = np.zeros(len(log.user_ids))
    if log.times is not None:
        last_seen = log.times[log.sequences.offsets[1:] - 1]
    users = last_seen.argsort(kind="stable")[-PROBES:]
    return [_asked_by(log.user_ids[user], time, []) for user in users]


def _commonest_subjects(sources: Sources, kind: Kind) -> list[Subject]:
    log = sources.log
    if kind == "search":
        typed = Counter(case.subject.query for case in sources.cases)
        typed.update(log.queries.at(slice(None)) if log.queries else ())
        return [Subject(query=query) for query, _ in typed.most_common(PROBES) if query]
    best_sellers = (-np.bincount(log.sequences.items)).argsort(kind="stable")[:PROBES]
    ids = (log.item_ids[item] for item in best_sellers)
    return [Subject(key) if kind == "similar" else Subject(cart=(key,)) for key in ids]


def are_enough(cases: Sequence[Case]) -> bool:
    return (
        len({case.user_id or case.anonymous_id or place for place, case in enumerate(cases)})
        >= FEWEST_USERS
    )


def _evaluations(
    kind: Kind, baskets: list[Case], lists: list[Case], pasts: Pasts, wanted: Sequence[str]
) -> Iterator[Evaluation]:
    """Yield the evaluation on later events, which favours no model, then that on clicks."""
    if kind in ("recommend", "search"):
        later = baskets
    elif kind == "cart":
        later = [_half_in_the_cart(basket) for basket in baskets if len(set(basket.targets)) > 1]
    elif kind == "similar":
        later = [_about_one_item(basket, pasts) for basket in spread(baskets, MOST_CASES)]
        later = [case for case in later if case.targets]
    else:
        later = [_with_what_followed(case, pasts, wanted) for case in lists]
        later = [case for case in later if case.chosen()]
    yield Evaluation(kind, "later events", later)
    yield Evaluation(
        kind, "logged clicks", [c for c in lists if c.shown is not None and c.chosen()]
    )


def _about_one_item(basket: Case, pasts: Pasts) -> Case:
    """Return a case that asks for a basket's rest by one item, or a lone item by the previous."""
    seed, *others = basket.targets
    if not others and (past := pasts.before(basket.user_id, basket.anonymous_id, basket.time)):
        seed, others = past.ids[-1], basket.targets
    return replace(basket, subject=Subject(seed), targets=others, history=[])


def _half_in_the_cart(basket: Case) -> Case:
    items = list(dict.fromkeys(basket.targets))
    count = min(len(items) // 2, LARGEST_CART)
    return replace(basket, subject=Subject(cart=tuple(items[:count])), targets=items[count:])


def _with_what_followed(case: Case, pasts: Pasts, wanted: Sequence[str]) -> Case:
    """Return the case with all that its user took soon after as targets, shown or not."""
    if case.shown is None or case.time is None:
        return case
    past = pasts.before(case.user_id, case.anonymous_id, case.time + FOLLOWS_WITHIN_S)
    since = past.take(slice(past.count_before(case.time), None))
    typed = zip(since.ids, since.types or [None] * len(since), strict=True)
    taken = [item for item, kind in typed if not (kind and wanted) or kind in wanted]
    return replace(case, shown=None, targets=[*case.targets, *taken])


def _baskets(log: EventLog, wanted: Sequence[str], after: float) -> list[Case]:
    """Return the later events of the wanted types as cases, one for each basket with a history."""
    keys, events = log.by_person()
    is_wanted: Bools = np.array([not (t and wanted) or t in wanted for t in (*log.type_names, "")])
    chosen = np.flatnonzero(is_wanted[events.types] & (events.times > after))
    users, cases = events.users, []
    starts = np.flatnonzero(np.diff(events.baskets[chosen]))
    for basket in np.split(chosen, starts + 1) if len(chosen) else ():
        user, time = users[first := basket[0]], float(events.times[first])
        if time > events.times[events.offsets[user]]:
            key = keys[user] if events.senders is None else log.user_ids[events.senders[first]]
            cases.append(_asked_by(key, time, [log.item_ids[at] for at in events.items[basket]]))
    return cases


def _searches(log: EventLog, after: float) -> list[Case]:
    """Return a case for each later event that followed a query."""
    if not log.queries or log.times is None:
        return []
    places = np.flatnonzero((log.queries.codes >= 0) & (log.times > after))
    events, users = log.entries(places), log.sequences.users[places].tolist()
    rows = users, log.times[places].tolist(), events.ids, log.queries.at(places)
    return [
        replace(_asked_by(log.user_ids[user], time, [item_id]), subject=Subject(query=query))
        for user, time, item_id, query, kind in zip(
            *rows, events.types or repeat(None), strict=False
        )
        if not BY_NAME.of(kind).negative
    ]


def _asked_by(key: str, time: float | None, targets: list[str]) -> Case:
    user_id, anonymous_id = ids_of_key(key)
    return Case(user_id, time, None, [], targets, retriever="nextrank", anonymous_id=anonymous_id)


def _middle(cases: Sequence[Case], after: float) -> float | None:
    """Return the cut before the newest MOST_CASES or the newer half, if that has enough users."""
    times = np.sort(np.array([case.time for case in cases], np.float64))
    if len(times) < FEWEST_USERS:
        return None
    half = len(times) // 2
    for count in (min(half, MOST_CASES), half):  # a few busy users may fill the newest cases
        cut = float(times[times < times[-count]].max(initial=after))
        if are_enough([case for case in cases if (case.time or cut) > cut]):
            return cut
    return None
