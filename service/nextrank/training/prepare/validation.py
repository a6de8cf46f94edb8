"""Chooses the validation events, which `fusion` learns from and the models beneath it do not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nextrank.numeric.arrays import Bools
from nextrank.schema.cases import Case
from nextrank.schema.ids import key_of_ids
from nextrank.schema.sequences import Events
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.corpus import past_of
from nextrank.training.prepare.dataset import Dataset
from nextrank.training.prepare.split import (
    Stage,
    TargetTypes,
    cut_before_newest,
    split_at,
    split_last,
    without,
)

WANTED_BASKETS, FEWEST_BASKETS = 8000, 100
NEWEST_SHARES, MOST_NEWEST_EVENTS = (0.2, 0.3, 0.4), 400_000
LEAST_SHARE_BEFORE_CASES = 0.3
MANY_CASES = 0.2  # cases beyond this share of the other lists justify a worse split for those


def validation_stage(dataset: Dataset, options: TrainOptions) -> Stage:
    """Split by time wherever the log allows, since only then is no feature ahead of its moment.

    Cases must fall among the validation events too, but a few of them move the split only a little.
    """
    events, types = dataset.test.known, dataset.test.target_types
    cases = dataset.cases_with_targets
    usual = _for_events(events, types, options, sum(case.kind == "rerank" for case in cases))
    if not cases:
        return usual

    def are_many(count: int) -> bool:
        return count > MANY_CASES * (len(usual) + len(cases) - count)

    untimed = [case for case in cases if case.time is None or not events.timed]
    times = np.array([case.time for case in cases[len(untimed) :]], np.float64)
    if are_many(len(untimed)) or (usual.cut is None and not are_many(len(times))):
        last = usual if usual.cut is None else split_last(events, types, WANTED_BASKETS)
        is_last = events.positions >= last.visible.lengths.repeat(events.lengths)
        return without(events, _hidden(dataset, cases, is_last), types)

    latest = np.inf if usual.cut is None else usual.cut
    if are_many(int(times.searchsorted(latest))):
        # If the cases start as early as the events, give up the oldest so the tables have data.
        enough = cut_before_newest(events, 1 - LEAST_SHARE_BEFORE_CASES)
        cut = max(times[0], min(enough, times[len(times) // 2]))
    else:
        share = min(2 * float(np.mean(events.times >= latest)), NEWEST_SHARES[-1])
        cut = times[times >= cut_before_newest(events, share)].min(initial=latest)
    cut = float(max(min(cut, latest), np.nextafter(events.times.min(), np.inf)))
    visible = events.where(~_hidden(dataset, untimed, events.times >= cut))
    return replace(split_at(events, cut, types), visible=visible)


def _for_events(events: Events, types: TargetTypes, options: TrainOptions, own_lists: int) -> Stage:
    """Hide no more events than it takes to get enough lists, as the tables then stay fresher."""
    if options.recipe == "paper":
        return split_last(events, types)
    if events.by_clock:
        most = MOST_NEWEST_EVENTS / len(events.items)
        for share in sorted({min(each, most) for each in NEWEST_SHARES}):
            newest = split_at(events, cut_before_newest(events, share), types)
            if len(newest) + own_lists >= WANTED_BASKETS // 2:
                break
        if len(newest) >= FEWEST_BASKETS:
            return newest
    return split_last(events, types, WANTED_BASKETS)


def _hidden(dataset: Dataset, cases: Sequence[Case], hidden: Bools) -> Bools:
    """Add to `hidden` each user's events from their case on."""
    events = dataset.test.known
    users = events.users
    for case in cases:
        past = past_of(case, events, dataset.people, dataset.catalog)
        key = key_of_ids(case.user_id, case.anonymous_id)
        if past.stop < len(users) and dataset.people[users[past.stop]] == key:
            hidden[past.stop : events.offsets[users[past.stop] + 1]] = True
    liked = (
        np.arange(len(hidden)) if events.is_negative is None else (~events.is_negative).nonzero()[0]
    )
    if hidden[liked].all():  # the models need one event to have any shape
        hidden[: liked[0] + 1] = False
    return hidden
