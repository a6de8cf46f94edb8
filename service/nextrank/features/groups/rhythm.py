"""Measures when the user had the candidate, by the clock and by visits, and whether it is due."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextrank.features.group import Past, Signal, fill, log_minutes
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats
from nextrank.numeric.compiled import kernel
from nextrank.schema.activity import DAY, HOUR

BY_TIME = ("hour", "day", "week", "month", "half_year")
BY_VISIT = ("few_visits", "some_visits", "many_visits")
OTHERS = ("last_visit", "share", "share_since", "idle", "known_for", "gap", "overdue")
USER = ("timed", "visits", "idle", "gap", "basket")
FIRST_OTHER = len(BY_TIME) + len(BY_VISIT)


class Rhythm(NamedTuple):
    """A visit is a basket: the user's events at one time."""

    half_lives: tuple[float, ...] = (HOUR, DAY, 7 * DAY, 30 * DAY, 180 * DAY)
    visit_decays: tuple[float, ...] = (0.5, 0.8, 0.95)

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        meaning = "When this user last had it, and whether it is due again."
        signals = [Signal("rhythm", (*BY_TIME, *BY_VISIT, *OTHERS), meaning), Signal("user", USER)]
        return signals if layout.reads_times else []

    @classmethod
    def fit(cls, past: Past) -> "Rhythm":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        times, matches, count = lineup.history.times, lineup.history.matches, len(lineup.rows)
        weights = np.zeros(FIRST_OTHER)  # of the visit at hand
        # Each candidate's visits, its newest time, and its oldest time and visit.
        had, newest = np.zeros(count), np.zeros(count)
        oldest, since = np.zeros(count), np.zeros(count)
        events, visits, weighed, latest, previous = 0, 0, 0, 0.0, np.nan
        for event in range(len(times) - 1, -1, -1):
            time, c = times[event], matches[event]
            if math.isnan(time):
                continue
            events += 1
            if time != previous:
                latest = latest if visits else time
                visits, previous = visits + 1, time
            if c < 0 or since[c] == visits:
                continue
            if weighed != visits:
                _weigh(self, max(lineup.now - time, 0.0), visits, weights)
                weighed = visits
            for feature in range(FIRST_OTHER):
                out[feature, c] += weights[feature]
            if not had[c]:
                newest[c], out[FIRST_OTHER, c] = time, 1 / visits
            had[c], oldest[c], since[c] = had[c] + 1, time, visits
        if not visits:
            return
        usual_gap = (lineup.now - previous) / visits
        for c in range(count):
            if had[c]:
                for feature in range(FIRST_OTHER):
                    out[feature, c] = math.log(np.float32(1) + out[feature, c])
                gap = (newest[c] - oldest[c]) / (had[c] - 1) if had[c] > 1 else usual_gap
                idle, others = log_minutes(lineup.now - newest[c]), out[FIRST_OTHER:]
                others[1, c], others[2, c] = had[c] / (visits + 1), had[c] / (since[c] + 1)
                others[3, c], others[4, c] = idle, log_minutes(lineup.now - oldest[c])
                others[5, c], others[6, c] = log_minutes(gap), idle - log_minutes(gap)
        user = out[FIRST_OTHER + len(OTHERS) :]
        fill(user[0], 1.0)
        fill(user[1], math.log(visits))
        fill(user[2], log_minutes(lineup.now - latest))
        fill(user[3], log_minutes(usual_gap))
        fill(user[4], math.log(events / visits))


@kernel
def _weigh(group: Rhythm, age: float, visits: int, weights: NDArray[np.float64]) -> None:
    for at in range(len(BY_TIME)):
        weights[at] = math.exp2(-min(age / group.half_lives[at], 60.0))
    for at in range(len(BY_VISIT)):
        weights[len(BY_TIME) + at] = max(group.visit_decays[at] ** (visits - 1), 1e-18)
