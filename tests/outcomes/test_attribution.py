from itertools import permutations

import pytest

from nextrank.outcomes.figures import by_scenario
from nextrank.outcomes.ledger import MOST_ENTRIES, REMEMBERED_S, Account, Ledger
from nextrank.outcomes.served import Served
from nextrank.outcomes.sums import days_in
from nextrank.outcomes.tally import OutcomeTally
from nextrank.schema.ids import visitor_key
from nextrank.schema.writes import Event

DAY, PHONE = 86_400, visitor_key("phone")
RANKINGS = [
    Served("h", 0, ["mug", "cup"], "ann", scenario="home"),
    Served("s", 100, ["mug", "pot"], "ann", scenario="search"),
    Served("v", 0, ["ink"], anonymous_id="phone", scenario="visit"),
]
LOGINS = {"ann": [(500, PHONE)], PHONE: [(500, "ann")]}


def click(item, time, ranking=None, key="ann", kind="click"):
    return Event(key, item, time, kind, ranking)


def buy(item, time, value=10, ranking=None, order="o1", kind="purchase"):
    return Event("ann", item, time, kind, ranking, value=value, order_id=order)


def credited(events, order_types=()):
    """Return each scenario's clicks, orders and money, where it has any."""
    tally = OutcomeTally(Ledger(lambda key: LOGINS.get(key, ())), {}, order_types)
    for row in RANKINGS:
        tally.add_ranking(row)
    for event in events:
        tally.add_event(event)
    rows = by_scenario(days_in(tally.sheets))["scenarios"]
    found = {row["scenario"]: (row["clicks"], row["orders"], row["money"]) for row in rows}
    return {name: figures for name, figures in found.items() if any(figures)}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([click("mug", 200)], {"search": (1, 0, 0)}),
        ([click("mug", 200, "h"), click("mug", 300, "h")], {"home": (1, 0, 0)}),
        ([click("cup", 1801), click("mug", 200, "gone"), click("pot", 50)], {}),
        ([click("mug", 200, "h", kind="dislike"), buy("mug", 200, kind="refund")], {}),
        ([buy("mug", 200)], {"search": (1, 1, 10)}),
        ([click("mug", 50), buy("mug", 200)], {"home": (1, 1, 10), "search": (1, 0, 0)}),
        ([click("mug", 50), buy("mug", 200, 10, "s")], {"home": (1, 0, 0), "search": (1, 1, 10)}),
        ([click("cup", 50), buy("cup", 7 * DAY)], {"home": (1, 1, 10)}),
        ([click("cup", 50), buy("cup", 8 * DAY)], {"home": (1, 0, 0)}),
        ([buy("cup", 3000), click("cup", 4000, "h")], {"home": (1, 0, 0)}),
        ([click("ink", 50, key=PHONE), buy("ink", DAY)], {"visit": (1, 1, 10)}),
        # A whole order may carry one ranking's id, and earns it only what that showed.
        ([buy("cup", DAY, 10, "h"), buy("sofa", DAY, 900, "h")], {"home": (1, 1, 10)}),
        (
            [buy("cup", 200), buy("pot", 201, 5), buy("sofa", 202)],
            {"home": (1, 0, 10), "search": (1, 1, 5)},
        ),
        ([buy("pot", 200), buy("pot", 260)], {"search": (1, 1, 10)}),
        (
            [click("ink", 50, key=PHONE), buy("ink", DAY)._replace(key=PHONE), buy("ink", DAY + 9)],
            {"visit": (1, 1, 10)},
        ),
        ([buy("pot", 200), buy("pot", 260, order="o2")], {"search": (1, 2, 20)}),
        ([buy("pot", 200, order=None), buy("mug", 200, order=None)], {"search": (2, 1, 20)}),
        ([buy("pot", 200, kind=None), click("mug", 150, kind=None)], {"search": (2, 1, 10)}),
    ],
)
def test_what_events_earn_in_whatever_order_they_arrive(events, expected):
    for arriving in permutations(events):
        assert credited(arriving) == expected


def test_order_types_can_be_named():
    events = [buy("pot", 200, kind="Subscribed"), buy("mug", 300, order="o2")]
    assert credited(events, ["subscribed"]) == {"search": (2, 1, 10)}


def test_an_account_keeps_a_replayed_past_for_a_while_and_stays_small():
    now = 1000 * DAY
    account = Account(rankings=[(time, "r") for time in range(MOST_ENTRIES + 5)] + [(now, "new")])
    account.prune(now - REMEMBERED_S - 1)
    account.prune(now - 2)
    assert (len(account.rankings), account.rankings[0][0]) == (MOST_ENTRIES, 6)
    account.prune(now)
    assert account.rankings == [(now, "new")]
