"""Chooses the validation events, which `fusion` learns from and the models beneath it do not."""

import numpy as np

from nextrank.fitting.corpus import past_of
from nextrank.fitting.options import TrainOptions
from nextrank.fitting.split import Stage, cut_before_newest, split_at, split_last, without
from nextrank.training.dataset import Dataset

WANTED_BASKETS, FEWEST_BASKETS = 8000, 100
NEWEST_SHARES, MOST_NEWEST_EVENTS = (0.2, 0.3, 0.4), 400_000
LEAST_SHARE_BEFORE_CASES = 0.3


def validation_stage(dataset: Dataset, options: TrainOptions) -> Stage:
    """By time wherever the log allows, since only then is no feature ahead of its moment."""
    events, types = dataset.test.visible, dataset.test.target_types
    if dataset.cases:
        return _before_cases(dataset)
    if options.recipe == "paper":
        return split_last(events, types)
    if events.by_clock:
        most = MOST_NEWEST_EVENTS / len(events.items)
        for share in sorted({min(each, most) for each in NEWEST_SHARES}):
            newest = split_at(events, cut_before_newest(events, share), types)
            if len(newest) >= WANTED_BASKETS // 2:
                break
        if len(newest) >= FEWEST_BASKETS:
            return newest
    return split_last(events, types, WANTED_BASKETS)


def _before_cases(dataset: Dataset) -> Stage:
    events, types, cases = dataset.test.visible, dataset.test.target_types, dataset.cases
    if events.timed and all(case.time is not None for case in cases):
        # Where the cases start with the events, the oldest of them give way to the tables.
        enough = cut_before_newest(events, 1 - LEAST_SHARE_BEFORE_CASES)
        cut = max(cases[0].time or 0, min(enough, cases[len(cases) // 2].time or 0))
        return split_at(events, max(cut, np.nextafter(events.times.min(), np.inf)), types)
    hidden = np.zeros(len(events.items), np.bool_)
    users = events.users
    for case in cases:
        past = past_of(case, events, dataset.log.user_ids, dataset.catalog)
        if past.stop < len(users) and dataset.log.user_ids[users[past.stop]] == case.user_id:
            hidden[past.stop : events.offsets[users[past.stop] + 1]] = True
    hidden[0] &= not hidden.all()  # the models need one event to have any shape
    return without(events, hidden, types)
