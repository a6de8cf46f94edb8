"""Defines the sums. All are whole numbers that only add up, so parts can be kept in any order.

A sheet is a few tables, and a table counts by name.

Sheet        Table                                        Name
day N        each of FIGURES                              scenario, or "" without one
             latency SCENARIO                             milliseconds
             hourly                                       the hour, for its rankings
             shop                                         events, orders, money, credited, named
items N      shown, clicks, bought, money                 item
             searches, no_results, searches_with_a_click  query
all          each of FIGURES but users                    scenario
test ID      users, rankings, fallbacks, without_history  arm
             cost                                         arm
             latency ARM, models ARM                      milliseconds; the bundle's version
             users GOAL ARM, sum GOAL ARM                 a user's total, rounded
             entered                                      the hour
             left_out                                     no_arm, several_arms

N counts UTC days since 1970, and hours count likewise. Money and cost are in millionths.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

DAY_S, HOUR_S, MILLION = 86_400, 3600, 10**6
FIGURES = ("rankings", "users", "clicks", "orders", "money", "fallbacks", "without_history")
ALL_TIME = "all"


class Sheet(defaultdict[str, Counter[str]]):
    def __init__(self, parts: Iterable[Mapping[str, Mapping[str, int]]] = ()) -> None:
        super().__init__(Counter)
        for part in parts:
            self.add(part)

    def add(self, part: Mapping[str, Mapping[str, int]]) -> None:
        for table, counts in part.items():
            self[table].update(counts)


def day_of(time: float) -> int:
    return int(time // DAY_S)


def hour_of(time: float) -> str:
    return str(int(time // HOUR_S))


def day_sheet(day: int) -> str:
    return f"day {day}"


def days_in(sheets: Mapping[str, Sheet], kind: str = "day") -> dict[int, Sheet]:
    """Return the sheets of one kind, `day` or `items`, by their day."""
    return {int(name.split()[1]): sheets[name] for name in sheets if name.startswith(kind)}


def items_sheet(day: int) -> str:
    return f"items {day}"


def sheet_of_test(test_id: str) -> str:
    return f"test {test_id}"


def millionths(money: float | None) -> int:
    return round((money or 0) * MILLION)


def rounded(value: float) -> str:
    """Return the name of a histogram's bin, which is the value to two significant digits."""
    return f"{value:.2g}"


def quantile(histogram: Mapping[str, int], share: float) -> float | None:
    bins = sorted((float(name), count) for name, count in histogram.items() if count > 0)
    if not bins:
        return None
    values, counts = np.array(bins).T
    ends = counts.cumsum()
    place = share * (ends[-1] - 1)
    below, above = values[ends.searchsorted([np.floor(place), np.ceil(place)], "right")]
    return round(float(below + (above - below) * (place % 1)), 6)
