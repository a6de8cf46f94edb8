"""Counts how often a test's verdict is wrong, for users who are looked at every day.

    python bench/experiments/daily_looks.py [--retail FOLDER]

Simulated users differ in how often they return and in how much they click. An A/A test has no gain
to find. A planted gain is compared with the traffic that was asked for on the third day.

FOLDER has online-retail's events.csv.gz. Its orders give the A/A tests of money.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import binomtest

from nextrank.outcomes.decision import decide
from nextrank.outcomes.sequential import ArmSample

GAIN = 0.1
DAYS = 28
FALSE_FINDINGS = ("winner", "trade_off", "worse", "harm")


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


def sample(totals):
    """Return users' totals as the sums keep them, in bins of two significant digits."""
    active = totals[totals > 0]
    step = 10 ** (np.floor(np.log10(active)) - 1)
    _, bins, counts = np.unique(np.round(active / step) * step, False, True, True)
    return ArmSample(len(totals), np.bincount(bins, active) / counts, counts.astype(float))


def decision(totals, challenged, share, goal):
    """Decide from each user's totals by goal. A goal that is left out has none."""
    samples = {
        name: {"a": sample(each[~challenged]), "b": sample(each[challenged])}
        for name, each in ({"orders": np.zeros(len(challenged))} | totals).items()
    }
    return decide(samples, {"a": 1 - share, "b": share}, goal, GAIN)


def looks(world, gain, rng, days=DAYS):
    """Yield each day's number of users and decision."""
    size = world.daily_users * days
    challenged = rng.random(size) < world.share
    appetite = world.clicks_per_visit * rng.lognormal(-0.5, 1, size) * (1 + gain * challenged)
    loyalty = rng.beta(0.5, 0.5 / world.return_chance - 0.5, size)
    clicks, users = np.zeros(size), 0
    for _ in range(days):
        known, users = users, size if world.closed else users + world.daily_users
        visiting = np.r_[np.flatnonzero(rng.random(known) < loyalty[:known]), known:users]
        clicks[visiting] += rng.poisson(appetite[visiting] * rng.uniform(0.7, 1.3))
        yield users, decision({"clicks": clicks[:users]}, challenged[:users], world.share, "clicks")


def names_a_winner(world, rng):
    """Say whether any day finds a difference, in either direction."""
    return any(found.outcome in FALSE_FINDINGS for _, found in looks(world, 0, rng))


def traffic_to_find_the_gain(world, rng, days):
    """Return it as a multiple of the traffic that was asked for."""
    predicted = found = None
    for day, (users, decided) in enumerate(looks(world, GAIN, rng, days), 1):
        if day >= 3:
            predicted = predicted or decided.users_needed
        if decided.outcome == "winner":
            found = found or users
        if predicted and found:
            return found / predicted
    return np.inf


def interval_misses(world, gain, rng):
    """Say whether any day's interval leaves out the true lift."""
    lifts = (decided.lifts["clicks"]["b"] for _, decided in looks(world, gain, rng))
    return any(lift and not lift.low <= gain <= lift.high for lift in lifts)


def read_orders(folder):
    """Return each order's customer, day and money."""
    ids = dict.fromkeys(("item_id", "order_id"), pl.String)
    events = pl.read_csv(folder / "events.csv.gz", schema_overrides=ids, try_parse_dates=True)
    orders = (
        events.filter(event_type="purchase")
        .group_by("order_id", "user_id")
        .agg(time=pl.min("timestamp"), money=(pl.col("quantity") * pl.col("price")).sum())
        .sort("order_id")
        .with_columns(
            user=pl.col("user_id").rank("dense") - 1,
            day=(pl.col("time") - pl.min("time")).dt.total_days(),
        )
    )
    return tuple(orders[name].to_numpy() for name in ("user", "day", "money"))


def real_customers(orders, days, rng):
    """Return the orders of some days in a row. Every customer is in the test from its start."""
    users, when, money = orders
    day = when - rng.integers(when.max() - days + 2)
    within = (day >= 0) & (day < days)
    return (users[within], day[within], money[within]), np.full(days, users.max() + 1)


def visitors(orders, daily_users, chance, rng):
    """Return the orders of a stream of visitors, of whom some place one of the real orders."""
    buyers = np.flatnonzero(rng.random(daily_users * DAYS) < chance)
    drawn = buyers, buyers // daily_users, rng.choice(orders[2], len(buyers))
    return drawn, daily_users * np.arange(1, DAYS + 1)


def money_findings(orders, users_by_day, share, rng, gain=0):
    """Return the outcomes that a test of revenue meets at its daily looks."""
    users, when, money = orders
    challenged, found = rng.random(users_by_day[-1]) < share, set()
    money = money * (1 + gain * challenged[users])
    for day, entered in enumerate(users_by_day):
        placed = when <= day
        totals = {
            "orders": np.bincount(users[placed], minlength=entered).astype(float),
            "revenue": np.bincount(users[placed], money[placed], minlength=entered),
        }
        found.add(decision(totals, challenged[:entered], share, "revenue").outcome)
    return found


def rate(flags):
    low, high = binomtest(sum(flags), len(flags)).proportion_ci()
    return f"{np.mean(flags):.1%} [{low:.1%}, {high:.1%}]"


def report_money(orders, tests, rng):
    print(
        f"{len(orders[2]):,} orders: median {np.median(orders[2]):.0f}, most {orders[2].max():.0f}"
    )
    shops = {
        "the real customers, 28 days": lambda: real_customers(orders, DAYS, rng),
        "the real customers, 180 days": lambda: real_customers(orders, 180, rng),
        "200 visitors a day, 3% buy": lambda: visitors(orders, 200, 0.03, rng),
        "5,000 visitors a day, 3% buy": lambda: visitors(orders, 5000, 0.03, rng),
    }
    for name, draw in shops.items():
        for share in (0.5, 0.1, 0.9):
            found = [money_findings(*draw(), share, rng) for _ in range(tests)]
            winners = [not each.isdisjoint(FALSE_FINDINGS[:2]) for each in found]
            either = [not each.isdisjoint(FALSE_FINDINGS) for each in found]
            print(
                f"A/A of money, {name}, challenger {share:.0%}: it wins in {rate(winners)}; "
                f"it wins, loses or is stopped for harm in {rate(either)}"
            )
    drawn = (visitors(orders, 5000, 0.03, rng) for _ in range(tests // 2))
    found = ["winner" in money_findings(*each, 0.5, rng, 2 * GAIN) for each in drawn]
    print(f"Orders {2 * GAIN:.0%} larger, 5,000 visitors a day, 50/50: found in {rate(found)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=400)
    parser.add_argument("--retail", type=Path)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    tests = options.tests
    if options.retail:
        report_money(read_orders(options.retail), tests, rng)
    for world in WORLDS:
        named = [names_a_winner(world, rng) for _ in range(tests)]
        print(f"A/A, {world.name}: a winner in {rate(named)}")
    for world in (World("50/50", 0.5, 2000, 0.4, 0.03), World("90/10", 0.1, 5000, 0.4, 0.03)):
        ratios = np.array([traffic_to_find_the_gain(world, rng, DAYS) for _ in range(tests // 2)])
        print(
            f"A gain of {GAIN:.0%}, {world.name}: found in {np.mean(ratios <= 1):.0%} of tests by "
            f"the predicted traffic, and in half by {np.median(ratios):.2f} times it"
        )
    for share, gain in ((0.1, -0.6), (0.9, 1.5), (0.1, 1.0)):
        world = World("", share, 800, 0.05, 0.1)
        missed = [interval_misses(world, gain, rng) for _ in range(tests)]
        print(
            f"A lift of {gain:+.0%}, challenger {share:.0%}: outside an interval in {rate(missed)}"
        )


if __name__ == "__main__":
    main()
