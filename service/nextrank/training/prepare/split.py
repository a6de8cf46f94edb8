"""Divides a log into training, validation and held-out events, and never divides a basket."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from nextrank.numeric.arrays import Bools, Ints, Times
from nextrank.schema.sequences import Events, distinct

TargetTypes = Bools  # by type; NO_TYPE selects the last entry, which is true

T = TypeVar("T")


@dataclass(frozen=True)
class Stage:
    """A stage holds the events that a model may learn from, and later baskets to predict."""

    visible: Events
    whole: Events
    target_types: TargetTypes
    users: Ints  # one per basket
    starts: Ints  # in `whole.items`, where the user's history ends
    stops: Ints
    picks: Ints  # one of the basket's targets, for models that are judged on one
    cut: float | None = None  # the first time that is not visible, where all users share one

    def __len__(self) -> int:
        return len(self.users)

    @property
    def targets(self) -> Ints:
        return self.whole.items[self.picks]

    @property
    def times(self) -> Times:
        return self.whole.times[self.starts]

    def all_targets(self, basket: int) -> Ints:
        span = slice(self.starts[basket], self.stops[basket])
        return np.unique(self.whole.items[span][self.target_types[self.whole.types[span]]])

    def past(self, basket: int) -> slice:
        return slice(self.whole.offsets[self.users[basket]], self.starts[basket])

    def histories(self) -> list[Ints]:
        """Return the items that each basket's user was known to have taken before it."""
        if self.whole.senders is None and self.whole.is_negative is None:
            return [self.whole.items[self.past(basket)] for basket in range(len(self))]
        return list(map(self._history, range(len(self))))

    def _history(self, basket: int) -> Ints:
        whole, past, pick = self.whole, self.past(basket), self.picks[basket]
        time, kept = whole.times[pick], np.ones(past.stop - past.start, np.bool_)
        if whole.joined_at is not None and whole.senders is not None:
            is_joined = (whole.joined_at[past] < time) & (whole.joined_at[pick] < time)
            kept &= is_joined | (whole.senders[past] == whole.senders[pick])
        if whole.own_times is not None:
            kept &= whole.own_times[past] < time
        if whole.is_negative is not None:
            kept &= ~whole.is_negative[past]
        return whole.items[past][kept]

    def ends(self) -> Times:
        """Return the time of each user's first hidden event, or infinity."""
        whole, firsts = self.whole, self.whole.offsets[:-1] + self.visible.lengths
        return np.where(firsts < whole.offsets[1:], whole.times.take(firsts, mode="clip"), np.inf)

    @cached_property
    def known(self) -> Events:
        """Return the visible events, without those that only a hidden login makes their user's."""
        if (visible := self.visible).joined_at is None:
            return visible
        is_known = visible.joined_at < np.minimum(self.ends(), self.cut or np.inf)[visible.users]
        return visible.where(is_known) if is_known.any() else visible

    def for_learning(self) -> "Stage":
        """Return the stage for the models beneath `fusion`, which take every event as a liking."""
        visible, whole = self.known, self.whole
        if whole.is_negative is None:
            return replace(self, visible=visible)
        moved = np.append(0, (~whole.is_negative).cumsum())
        places = {name: moved[getattr(self, name)] for name in ("starts", "stops", "picks")}
        stage = replace(self, visible=visible.positive, whole=whole.positive, **places)
        return stage.select(np.flatnonzero(stage.starts > stage.whole.offsets[stage.users]))

    @property
    def is_hidden(self) -> Bools:
        return self.whole.positions >= self.visible.lengths.repeat(self.whole.lengths)

    def with_first_baskets(self, wanted: Bools | None = None) -> "Stage":
        """Return the stage with hidden baskets that have no history too: these users', or all."""
        every = _predicting(self.whole, self.is_hidden, self.target_types)
        if wanted is not None:
            has_history = every.starts > self.whole.offsets[every.users]
            every = every.select(np.flatnonzero(has_history | wanted[every.users]))
        return replace(every, visible=self.visible, cut=self.cut)

    def select(self, chosen: Ints | slice) -> "Stage":
        names = ("users", "starts", "stops", "picks")
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def sample(self, size: int, seed: int) -> "Stage":
        return self.select(np.random.default_rng(seed).permutation(len(self))[:size])

    def first_of_each_user(self) -> "Stage":
        return self.select(np.unique(self.users, return_index=True)[1])


def without(events: Events, hidden: Bools, target_types: TargetTypes) -> Stage:
    """Return a stage that predicts the `hidden` baskets that have a target and a history."""
    stage = _predicting(events, hidden, target_types)
    return stage.select(np.flatnonzero(stage.starts > events.offsets[stage.users]))


def _predicting(events: Events, hidden: Bools, target_types: TargetTypes) -> Stage:
    places = np.flatnonzero(hidden & target_types[events.types])
    baskets, firsts = np.unique(events.baskets[places], return_index=True)
    picks, bounds = places[firsts], events.basket_offsets
    users, starts = events.users[picks], bounds[baskets]
    visible = events.where(~hidden)
    return Stage(visible, events, target_types, users, starts, bounds[baskets + 1], picks)


def split_at(events: Events, cut: float, target_types: TargetTypes) -> Stage:
    return replace(without(events, events.times >= cut, target_types), cut=cut)


def cut_before_newest(events: Events, share: float) -> float:
    """Return the time that cuts off the newest `share` of events. Ties stay before the cut."""
    return float(np.nextafter(np.quantile(events.times, 1 - share, method="lower"), np.inf))


def split_last(events: Events, target_types: TargetTypes, wanted: int = 0) -> Stage:
    """Hide each user's last basket with a target, and what follows it.

    Where that gives fewer than `wanted` baskets, hide up to a tenth of each user's. A user's first
    basket stays, as there would be no history to predict it from.
    """
    bounds = events.basket_offsets
    starts = bounds[distinct(events.baskets[target_types[events.types]])]
    users = events.users[starts]
    counts = np.bincount(users, minlength=len(events))
    depth = np.maximum(np.minimum(-(-wanted // len(events)), counts // 10), 1)
    from_end = counts.cumsum()[users] - np.arange(len(starts))
    chosen = (from_end == depth[users]) & (starts > events.offsets[users])
    first_hidden = events.offsets[1:].copy()
    first_hidden[users[chosen]] = starts[chosen]
    hidden = np.arange(len(events.items)) >= np.repeat(first_hidden, events.lengths)
    return without(events, hidden, target_types)


def spread(values: Sequence[T], most: int) -> list[T]:
    """Return at most so many of the values, evenly spaced."""
    return list(values[:: max(-(-len(values) // most), 1)])
