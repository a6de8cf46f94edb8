"""Adds rankings and events to the sums, one at a time.

A ranking must come before its events. The events may come in any order, since an order is credited
anew when an earlier click or a login turns up.
"""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import product
from operator import attrgetter, itemgetter

from nextrank.outcomes.ab_tests import AbTest, AbTests
from nextrank.outcomes.attribution import (
    CLICK_WINDOW_S,
    is_against,
    is_purchase,
    keys_of,
    ranking_of,
)
from nextrank.outcomes.ledger import CLICKED, NAMED, SHOWN, Credit, Impression, Ledger, OrderLine
from nextrank.outcomes.served import Served
from nextrank.outcomes.sums import (
    ALL_TIME,
    DAY_S,
    Sheet,
    day_of,
    day_sheet,
    hour_of,
    items_sheet,
    millionths,
    rounded,
)
from nextrank.schema.event_types import type_key
from nextrank.schema.ids import is_visitor
from nextrank.schema.people import MOST_VISITORS
from nextrank.schema.writes import Event

QUERY_CHARS = 100


class OutcomeTally:
    def __init__(
        self, ledger: Ledger, tests: dict[str, list[AbTest]], order_types: Collection[str] = ()
    ) -> None:
        """It updates `ledger` and `tests`. Without `order_types`, a type's name decides."""
        self.sheets: defaultdict[str, Sheet] = defaultdict(Sheet)
        self._ledger, self._order_types = ledger, set(map(type_key, order_types))
        self._tests = AbTests(tests, ledger, self.sheets)

    def add_ranking(self, row: Served) -> Impression:
        scenario, day, keys = row.scenario or "", day_of(row.time), keys_of_ranking(row)
        self._count(day, "rankings", scenario)
        if row.fallback:
            self._count(day, "fallbacks", scenario)
            self._count(day, "without_history", scenario, row.fallback == "no_history")
        figures, items = self.sheets[day_sheet(day)], self.sheets[items_sheet(day)]
        figures[f"latency {scenario}"][rounded(row.latency_ms or 0)] += 1
        figures["hourly"][hour_of(row.time)] += 1
        items["shown"].update(row.shown)
        if query := row.query and " ".join(row.query.casefold().split())[:QUERY_CHARS]:
            items["searches"][query] += 1
            items["no_results"][query] += row.no_match or not row.shown
        if keys:
            self._remember(row, keys, day, scenario)
        # A split hashes the visitor's id where it is sent, so that is who a test compares.
        test = self._tests.add_ranking(row, keys[-1] if keys else None)
        key = keys[0] if keys else row.ranking_id
        impression = Impression(row.ranking_id, key, row.time, scenario, row.shown, query, test)
        self._ledger.add(impression)
        return impression

    def add_event(self, event: Event) -> None:
        shop, credit = self.sheets[day_sheet(day_of(event.time))]["shop"], None
        shop["events"] += 1
        is_named = bool(event.ranking_id)
        impression = None if is_against(event) else ranking_of(event, self._ledger)
        if impression and event.item_id in impression.shown:
            shop.update(credited=1, named=is_named)
            self.add_click(impression, event.item_id)
            credit = Credit(NAMED if is_named else SHOWN, impression.time, impression.scenario)
        if is_purchase(event, self._order_types):
            self._add_purchase(event, credit)
        elif credit:
            self._remember_click(event, credit.scenario)

    def add_click(self, impression: Impression, item_id: str) -> None:
        """Count a click on its ranking's day, unless that item has had one."""
        if item_id in impression.clicked:
            return
        items = self.sheets[items_sheet(day := day_of(impression.time))]
        self._count(day, "clicks", impression.scenario)
        items["clicks"][item_id] += 1
        if impression.query and not impression.clicked:
            items["searches_with_a_click"][impression.query] += 1
        if impression.test:
            self._tests.add_click(*impression.test)
        impression.clicked.append(item_id)

    def add_login(self, user_id: str, visitor: str) -> None:
        """Credit and count the orders that came before anyone knew that these are one person."""
        keys = [visitor, user_id]
        for order in self._orders(keys):
            self._credit(order, order, keys)
            for line in order:
                self._tests.add_purchase(keys, line, line is order[0])

    def _remember(self, row: Served, keys: list[str], day: int, scenario: str) -> None:
        accounts = list(map(self._ledger.account, keys))
        for account in accounts:
            insort(account.rankings, (row.time, row.ranking_id), key=itemgetter(0))
        days, visitors = accounts[0].days, accounts[0].visitors
        if not (at := bisect_right(days, seen := (day * DAY_S, scenario))) or days[at - 1] != seen:
            days.insert(at, seen)
            self.sheets[day_sheet(day)]["users"][scenario] += 1
        if keys[1:] and not (visitors and visitors[-1][1] == keys[1]):
            insort(visitors, (row.time, keys[1]))
            self.add_login(*keys)

    def _remember_click(self, event: Event, scenario: str) -> None:
        insort(self._ledger.account(event.key).clicks, (event.time, event.item_id, scenario))
        keys = self._same_person(event)
        for order in self._orders(keys):
            if lines := [line for line in order if _follows(line, event.time, event.item_id)]:
                self._credit(order, lines, keys)

    def _add_purchase(self, event: Event, credit: Credit | None) -> None:
        line = OrderLine(event.item_id, event.time, millionths(event.value), credit, [])
        keys = self._same_person(event)
        # Without an id, the purchases of one moment are an order.
        name = event.order_id or f" {event.time!r}"
        key = next((key for key in keys if name in self._ledger.account(key).orders), event.key)
        order = self._ledger.account(key).orders.setdefault(name, [])
        if any((each.item_id, each.money) == (line.item_id, line.money) for each in order):
            return  # a page that thanks for an order was loaded again
        with self._recounting(order):
            order.append(line)
        self._credit(order, [line], keys)
        self._tests.add_purchase(keys, line, len(order) == 1)

    def _credit(self, order: list[OrderLine], lines: list[OrderLine], keys: list[str]) -> None:
        """Give each of these lines to the latest click on its item, unless it named a ranking."""
        items = {line.item_id for line in lines}
        known = (click for key in keys for click in self._ledger.account(key).clicks)
        clicks = [click for click in known if click[1] in items]
        for line, (time, item_id, scenario) in product(lines, clicks):
            claim = Credit(CLICKED, time, scenario)
            if _follows(line, time, item_id) and (line.credit is None or claim > line.credit):
                with self._recounting(order):
                    line.credit = claim

    def _orders(self, keys: list[str]) -> list[list[OrderLine]]:
        return [order for key in keys for order in self._ledger.account(key).orders.values()]

    def _same_person(self, event: Event) -> list[str]:
        """Return the keys that the event's person may be known by, the likeliest device first."""
        links = [*self._ledger.logins(event.key), *self._ledger.account(event.key).visitors]
        links.sort(key=lambda link: (link[0] > event.time, abs(link[0] - event.time)))
        own = keys_of(event.key, event.anonymous_id)
        keys = [*filter(is_visitor, own), *(key for _, key in links[:MOST_VISITORS]), event.key]
        return list(dict.fromkeys(keys))

    @contextmanager
    def _recounting(self, order: list[OrderLine]) -> Iterator[None]:
        """Take an order out of the sums while it changes."""
        if order:
            self._count_order(order, -1)
        yield
        self._count_order(order, 1)

    def _count_order(self, order: list[OrderLine], sign: int) -> None:
        """Give each line's money to its own scenario, and the order to the latest of them."""
        day = day_of(min(line.time for line in order))
        money = sum(line.money for line in order)
        self.sheets[day_sheet(day)]["shop"].update(orders=sign, money=sign * money)
        items = self.sheets[items_sheet(day)]
        for line in order:
            if line.credit:
                self._count(day, "money", line.credit.scenario, sign * line.money)
                items["bought"][line.item_id] += sign
                items["money"][line.item_id] += sign * line.money
        if credits := [line.credit for line in order if line.credit]:
            latest = max(credits, key=attrgetter("time", "scenario"))
            self._count(day, "orders", latest.scenario, sign)

    def _count(self, day: int, figure: str, scenario: str, amount: int = 1) -> None:
        self.sheets[day_sheet(day)][figure][scenario] += amount
        self.sheets[ALL_TIME][figure][scenario] += amount


def keys_of_ranking(row: Served) -> list[str]:
    return keys_of(row.user_id and row.user_id.strip(), row.anonymous_id)


def _follows(line: OrderLine, click_time: float, item_id: str) -> bool:
    return line.item_id == item_id and 0 <= line.time - click_time <= CLICK_WINDOW_S
