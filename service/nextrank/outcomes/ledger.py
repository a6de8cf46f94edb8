"""Remembers, of each ranking and each person, what a later event needs to be credited.

The service stores these structs as JSON arrays, so a new field goes last and has a default.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct

from nextrank.outcomes.attribution import CLICK_WINDOW_S
from nextrank.schema.people import MOST_VISITORS, Login

REMEMBERED_S = CLICK_WINDOW_S + 86_400
MOST_ENTRIES = 1000  # of each kind for one person, or a crawler's account would grow without end
MOST_ORDERS, MOST_TESTS = 100, 50


class Impression(Struct, array_like=True):
    """Describes a ranking that was shown."""

    ranking_id: str
    key: str  # of its person, or else its own id
    time: float
    scenario: str  # empty without one
    shown: Sequence[str]
    query: str | None = None
    test: tuple[str, str] | None = None  # the id of its test, and the key of who is tested
    clicked: list[str] = []


class Credit(NamedTuple):
    """Is a scenario's claim on a bought item. Of two claims, the greater wins."""

    strength: int
    time: float
    scenario: str


SHOWN, CLICKED, NAMED = range(3)  # the strengths


class OrderLine(Struct, array_like=True):
    item_id: str
    time: float
    money: int  # in millionths
    credit: Credit | None
    tests: list[str] | None = None  # the ids of those that count it, where that is known


class Member(Struct, array_like=True):
    """Holds what one user has done since they entered a test."""

    arm: str
    entered: float
    totals: dict[str, int] = {}  # by goal
    met_other_arms: bool = False


class Account(Struct, array_like=True):
    """Holds what is remembered of one user or visitor. The lists are sorted by time."""

    rankings: list[tuple[float, str]] = []  # with their ids
    days: list[tuple[float, str]] = []  # with each scenario that counted them as a user then
    clicks: list[tuple[float, str, str]] = []  # with the item and the scenario
    orders: dict[str, list[OrderLine]] = {}
    visitors: list[Login] = []  # those that a user was ranked as
    tests: dict[str, Member] = {}
    pruned_at: float = 0

    def prune(self, now: float) -> None:
        """Forget what is old. All stays for REMEMBERED_S, whatever its date, so replays work."""
        oldest = float("-inf")
        if now - self.pruned_at > REMEMBERED_S:
            oldest, self.pruned_at = now - REMEMBERED_S if self.pruned_at else oldest, now
        for entries in (self.rankings, self.days, self.clicks):
            del entries[: max(bisect_left(entries, (oldest,)), len(entries) - MOST_ENTRIES)]
        del self.visitors[:-MOST_VISITORS]
        orders = list(self.orders.items())[-MOST_ORDERS:]
        self.orders = {name: lines for name, lines in orders if lines[0].time >= oldest}
        self.tests = dict(list(self.tests.items())[-MOST_TESTS:])


class Ledger:
    """Holds everything in memory. The service's subclass reads what it lacks from the store."""

    def __init__(self, logins: Callable[[str], Sequence[Login]]) -> None:
        """`logins` gives a user's visitors, or a visitor's users."""
        self.logins = logins
        self.accounts: dict[str, Account] = {}
        self.impressions: dict[str, Impression] = {}

    def account(self, key: str) -> Account:
        if key not in self.accounts:
            self.accounts[key] = Account()
        return self.accounts[key]

    def add(self, impression: Impression) -> None:
        self.impressions[impression.ranking_id] = impression

    def named(self, ranking_id: str) -> Impression | None:
        return self.impressions.get(ranking_id)

    def between(self, key: str, start: float, end: float) -> Iterator[Impression]:
        rankings, time = self.account(key).rankings, itemgetter(0)
        span = slice(bisect_left(rankings, start, key=time), bisect_right(rankings, end, key=time))
        return filter(None, (self.named(ranking_id) for _, ranking_id in reversed(rankings[span])))
