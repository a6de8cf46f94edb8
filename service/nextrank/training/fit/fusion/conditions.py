"""Simulates the conditions that a served model meets, so that it learns under them too.

Live events may flow, lag, stop, resume or never come. A caller may send no times, amounts,
attributes or history, may ask before the user has looked around, and new items arrive.
"""

from dataclasses import replace

import numpy as np

from nextrank.features.layout import Layout
from nextrank.features.lineup import UNKNOWN, Lineup
from nextrank.numeric.arrays import Bools, Times
from nextrank.schema.activity import Activity
from nextrank.schema.items import NO_ROW
from nextrank.schema.moment import Moment
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.replay import Feed, Timeline

FEEDS = {
    "live": 0.28,
    "unrecorded": 0.15,
    "late": 0.07,
    "stopped": 0.11,
    "frozen": 0.23,
    "resumed": 0.09,
    "none": 0.07,
}
LATE_STOPS, LONG_STOPS = 60, 4  # how often in the lists' time span each of those feeds catches up
WITHOUT_TIMES, WITHOUT_INLINE, WITHOUT_HISTORY = 0.1, 0.06, 0.03
WITHOUT_AMOUNTS = 0.2
AS_NEWCOMER = 0.1  # the share of users with attributes who lose their history
BEFORE_BROWSING, BROWSING_S = 0.3, 1800
NEW_SHARE, ALL_HISTORY_NEW = 0.08, 0.04
SHIFTS = 2**16


class Conditions:
    """Draws the conditions for each list. Moments must come oldest first."""

    def __init__(
        self,
        layout: Layout,
        corpus: Corpus,
        timeline: Timeline,
        times: Times,
        seed: int,
        are_requests: bool,
    ) -> None:
        """Pass `are_requests=False` if the moments are the targets' own times, not requests'."""
        self._may_be_earlier = bool(layout.target_types) and not are_requests
        self._layout, self._rng = layout, np.random.default_rng(seed)
        self._feeds = {name: Feed(corpus, timeline, name != "unrecorded") for name in FEEDS}
        self._resumed_at = -np.inf
        times = times[~np.isnan(times)]
        self._thresholds = np.cumsum(list(FEEDS.values()))
        self._stops = {
            "late": times[:: len(times) // LATE_STOPS + 1],
            "stopped": times[:: len(times) // LONG_STOPS + 1],
            "frozen": times[:1],
        }

    def draw(self, moment: Moment, count: int) -> list[tuple[Moment, Activity]]:
        # Evenly spaced draws, so that one list's versions differ.
        draws = (self._rng.random() + np.arange(count)) / count
        names = [list(FEEDS)[at] for at in self._thresholds[:-1].searchsorted(draws)]
        return [(self._as_sent(moment), self._activity(name, moment.time)) for name in names]

    def _activity(self, name: str, time: float) -> Activity:
        if name == "none" or not self._layout.reads_counters or np.isnan(time):
            return self._feeds["none"].before(-np.inf)
        if name == "resumed" and (restart := self._last_stop("late", time)) > self._resumed_at:
            paused = ("stopped", "frozen")[self._rng.integers(2)]
            self._activity(paused, time)
            self._feeds[name], self._resumed_at = self._feeds[paused].resumed_at(restart), restart
        return self._feeds[name].before(
            self._last_stop(name, time) if name in self._stops else time
        )

    def _last_stop(self, name: str, time: float) -> float:
        stops = self._stops[name]
        return float(stops[stops.searchsorted(time, "right") - 1])

    def _as_sent(self, moment: Moment) -> Moment:
        if self._may_be_earlier and self._rng.random() < BEFORE_BROWSING:
            moment = self._before_browsing(moment)
        times, inline, history = self._rng.random(3)
        if moment.history_amounts is not None and self._rng.random() < WITHOUT_AMOUNTS:
            moment = replace(moment, history_amounts=None)
        if times < WITHOUT_TIMES:
            moment = self._without_negatives(moment)  # which nobody would send as bare ids
            untimed = np.full(len(moment.history), np.nan)
            moment = replace(
                moment, history_times=untimed, history_types=None, history_amounts=None
            )
        if inline < WITHOUT_INLINE:
            bare = replace(moment.candidates, own_attributes={})
            moment = replace(moment, candidates=bare, context={})
        is_known = not self._layout.user_attributes.keys().isdisjoint(moment.context)
        if history < (AS_NEWCOMER if is_known else WITHOUT_HISTORY * self._layout.reads_order):
            moment = moment.with_history(np.arange(0))
        return moment

    def _without_negatives(self, moment: Moment) -> Moment:
        if not (moment.history_types and (negatives := self._layout.negative_types)):
            return moment
        kept = np.flatnonzero([name not in negatives for name in moment.history_types])
        return moment.with_history(kept)

    def _before_browsing(self, moment: Moment) -> Moment:
        """Drop the views and the like that led up to a target.

        They give it away, so a network that always has them learns little about taste.
        """
        types = moment.history_types or ()
        wanted = (None, *self._layout.target_types, *self._layout.negative_types)
        recent = np.flatnonzero(moment.history_times[: len(types)] > moment.time - BROWSING_S)
        if not (browsed := [place for place in recent.tolist() if types[place] not in wanted]):
            return moment
        return moment.with_history(np.delete(np.arange(len(types)), browsed))


class NewItems:
    """Picks a different random part of the catalog to pose as new in each list.

    It shifts a window over fixed flags, so a pick costs the same for any catalog.
    """

    def __init__(self, items: int, rng: np.random.Generator) -> None:
        self._items, self._rng = items, rng
        self._flags: Bools = rng.random(items + SHIFTS) < NEW_SHARE
        self._flagged = np.flatnonzero(self._flags)

    def pose(self, lineup: Lineup, including: int | None = None) -> Lineup:
        if including is None:
            start = self._rng.integers(SHIFTS)
        else:
            first, stop = self._flagged.searchsorted([including, including + SHIFTS])
            start = self._flagged[self._rng.integers(first, stop)] - including
        flags, history = self._flags[start : start + self._items], lineup.history
        new, counters = flags[lineup.counters.rows], lineup.counters
        new_before = flags[history.rows] | (self._rng.random() < ALL_HISTORY_NEW)
        return lineup._replace(
            history=history._replace(rows=np.where(new_before, UNKNOWN, history.rows)),
            rows=np.where(new, UNKNOWN, lineup.rows),
            counters=counters._replace(rows=np.where(new, NO_ROW, counters.rows)),
        )
