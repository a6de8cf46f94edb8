"""How often the online report names a winner, for simulated users who are looked at every day.

    python bench/experiments/daily_looks.py

Users differ in how often they return and in how much they click. An A/A test has no gain to find.
A planted gain is compared with the traffic that the report asked for on the third day.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from nextrank_bench.online.decision import decide

GAIN = 0.1
DAYS = 28


class World(NamedTuple):
    name: str
    share: float  # of the challenger
    daily_users: int
    clicks_per_visit: float
    return_chance: float  # a day, on average
    closed: bool = False  # everyone arrives on the first day


WORLDS = (
    World("50/50, few return", 0.5, 500, 0.4, 0.03),
    World("90/10, rare clicks", 0.1, 800, 0.05, 0.1),
    World("50/50, the same users all month", 0.5, 100, 0.4, 0.3, closed=True),
)


def looks(world, gain, rng, days=DAYS):
    """Yields each day's number of users and decision."""
    size = world.daily_users * days
    challenged = rng.random(size) < world.share
    appetite = world.clicks_per_visit * rng.lognormal(-0.5, 1, size) * (1 + gain * challenged)
    loyalty = rng.beta(0.5, 0.5 / world.return_chance - 0.5, size)
    clicks, shares = np.zeros(size), {"a": 1 - world.share, "b": world.share}
    users = 0
    for _ in range(days):
        known, users = users, size if world.closed else users + world.daily_users
        visiting = np.r_[np.flatnonzero(rng.random(known) < loyalty[:known]), known:users]
        clicks[visiting] += rng.poisson(appetite[visiting] * rng.uniform(0.7, 1.3))
        by_arm = {"a": clicks[:users][~challenged[:users]], "b": clicks[:users][challenged[:users]]}
        yield users, decide({"clicks": by_arm}, shares, "clicks", GAIN)


def names_a_winner(world, rng):
    """In either direction, on any day."""
    return any(decision.outcome in ("winner", "worse") for _, decision in looks(world, 0, rng))


def traffic_to_find_the_gain(world, rng, days):
    """As a multiple of the traffic that the report asked for."""
    predicted = found = None
    for day, (users, decision) in enumerate(looks(world, GAIN, rng, days), 1):
        if day >= 3:
            predicted = predicted or decision.users_needed
        if decision.outcome == "winner":
            found = found or users
        if predicted and found:
            return found / predicted
    return np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=400)
    tests, rng = parser.parse_args().tests, np.random.default_rng(0)
    for world in WORLDS:
        named = sum(names_a_winner(world, rng) for _ in range(tests))
        low, high = binomtest(named, tests).proportion_ci()
        print(f"A/A, {world.name}: a winner in {named / tests:.1%} [{low:.1%}, {high:.1%}]")
    for world in (World("50/50", 0.5, 2000, 0.4, 0.03), World("90/10", 0.1, 5000, 0.4, 0.03)):
        ratios = np.array([traffic_to_find_the_gain(world, rng, DAYS) for _ in range(tests // 2)])
        print(
            f"A gain of {GAIN:.0%}, {world.name}: found in {np.mean(ratios <= 1):.0%} of tests by "
            f"the predicted traffic, and in half by {np.median(ratios):.2f} times it"
        )


if __name__ == "__main__":
    main()
