import json

import numpy as np
import pytest
from typer.testing import CliRunner

from bench.experiments import daily_looks
from nextrank_bench.cli import app
from nextrank_bench.errors import BenchError

HALVES = {"old": 0.5, "new": 0.5}
DAY = 86_400


def ranking(user, arm, time, clicks=0, **fields):
    shown = ["a", "b", "c", "d"]
    return {
        "ranking_id": f"{user}@{time}",
        "time": time,
        "user_id": user,
        "scenario": "home",
        "arm": arm,
        "split": HALVES,
        "backend": arm,
        "bundle": "shop@1",
        "fallback": None,
        "latency_ms": 2.0,
        "cost_usd": None,
        "shown": shown,
        "targets": shown[:clicks],
        "shadow_of": None,
    } | fields


def traffic(old=0.2, new=0.2, users=3000, new_share=0.5, gap=300):
    rng, rates = np.random.default_rng(0), {"old": old, "new": new}
    arms = rng.choice(["old", "new"], users, p=[1 - new_share, new_share]).tolist()
    return [
        ranking(f"u{n}", arm, 1000 + gap * n, rng.binomial(4, rates[arm]))
        for n, arm in enumerate(arms)
    ]


def purchases(rankings, every, value=lambda arm: 10, kind="purchase"):
    """Return an order of three lines for each so-many-th user of an arm."""
    return [
        {"user_id": row["user_id"], "item_id": item, "time": row["time"] + 9, "type": kind}
        | {"value": value(row["arm"])}
        for arm, step in every.items()
        for row in [row for row in rankings if row["arm"] == arm][::step]
        for item in "xyz"
    ]


@pytest.fixture
def report(tmp_path):
    def run(rankings, events=(), *flags):
        for name, rows in {"rankings": rankings, "events": events}.items():
            (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        words = ["online", str(tmp_path), "--out", str(tmp_path / "report"), *flags]
        printed = CliRunner().invoke(app, words, catch_exceptions=False).output
        return json.loads((tmp_path / "report" / "report.json").read_text()), printed

    return run


@pytest.mark.parametrize(
    ("settings", "outcome", "action", "words"),
    [
        ({"new": 0.3}, "winner", "ship", "Ship new: it brings more clicks per user than old."),
        ({"new": 0.3, "gap": 100}, "winner", "ship", "has run for only 3 days"),
        ({"new": 0.3, "gap": 1}, "winner", "wait", "Wait 1 day."),
        ({"new": 0.1}, "worse", "stop", "keep old: every other arm brings fewer clicks"),
        ({"new": 0.0}, "worse", "stop", ", worse"),
        ({"old": 0.8, "new": 0.8}, "no_gain", "stop", "no arm gains as much as 10%"),
        ({}, "undecided", "wait", "recent pace"),
        ({"users": 5}, "undecided", "wait", "Too few users have brought clicks"),
        ({"users": 5, "gap": 9 * DAY}, "undecided", "stop", "too few clicks to tell"),
        ({"users": 300, "gap": 3000}, "undecided", "stop", "an answer would take"),
        ({"users": 300, "gap": 1700}, "undecided", "wait", "Wait 2 days."),
        ({"new": 0.3, "new_share": 0.43}, "split_is_off", "stop", "for 50.0% set"),
    ],
)
def test_the_decision(report, settings, outcome, action, words):
    tables, printed = report(traffic(**settings))
    [decision] = tables["decisions"]
    assert (decision["outcome"], decision["action"]) == (outcome, action)
    assert (decision["days"] is not None) == (action == "wait")
    assert words in printed


def test_an_undecided_test_that_cannot_go_on_is_stopped(report):
    rankings = traffic(users=1000)
    regulars = [row | {"ranking_id": f"{n}", "time": 20 * DAY} for n, row in enumerate(rankings)]
    assert "keep old: new users have stopped arriving" in report(rankings + regulars)[1]
    later = ranking("u1", None, rankings[-1]["time"] + 23 * DAY, split=None)
    printed = report([*rankings, later])[1]
    assert "keep old: the test ended without a result" in printed
    assert "last ranking was 23 days ago" in printed
    printed = report(traffic(new=0.211, users=16_000, gap=50), [], "--gain", "0.07")[1]
    assert "keep old: the test has reached its size without a winner" in printed


def test_an_arm_that_its_fallback_answered_is_not_judged(report):
    rankings = traffic(new=0.3)
    for reason, action in {"deadline": "stop", "no_history": "ship"}.items():
        changed = [row | {"fallback": reason} if row["arm"] == "new" else row for row in rankings]
        tables, printed = report(changed)
        assert tables["decisions"][0]["action"] == action
        assert "answered 100% of the requests of new" in printed
        assert ("Stop: new has not been tested" in printed) == (action == "stop")


def test_a_bundle_that_changed_is_a_caution(report):
    rankings = traffic(new=0.3)
    printed = report(rankings[:1500] + [row | {"bundle": "shop@2"} for row in rankings[1500:]])[1]
    assert "The bundle of new changed during the test" in printed


def test_each_arms_figures(report):
    rankings = [
        ranking("ann", "old", 100, 1),
        ranking("ann", "old", 200, 2),
        ranking("bob", "new", 300, 1, backend="old", fallback="deadline", latency_ms=50.0),
        ranking("cy", "new", 400, cost_usd=0.02, latency_ms=10.0),
        ranking(None, None, 500, 4, split=None),
    ]
    events = [
        {"user_id": user, "time": time, "type": kind}
        for user, time, kind in [
            ("ann", 99, "purchase"),
            ("ann", 101, "view"),
            ("bob", 9000, "purchase"),
            ("stranger", 500, "purchase"),
        ]
    ]
    tables, printed = report(rankings, events)
    old, new = tables["arms"]
    assert (old["users"], old["clicks"]["per_user"], old["conversions"]["total"]) == (1, 3, 0)
    assert (new["users"], new["clicks"]["per_user"], new["conversions"]["total"]) == (2, 0.5, 1)
    assert (new["fallback_share"], new["p50_ms"], new["p99_ms"]) == (0.5, 30, None)
    assert new["cost_usd_per_1000"] == 10
    assert "1 ranking with no arm" in printed


@pytest.mark.parametrize(
    ("clicks", "every", "price", "headline"),
    [
        (0.2, {"old": 2, "new": 5}, 10, "Stop new: it brings fewer orders and less money."),
        (0.3, {"old": 2, "new": 5}, 10, "Stop new: it brings fewer orders and less money."),
        (0.3, {"old": 2, "new": 2}, 5, "Stop new: it brings less money."),
        (0.3, {"old": 73}, 10, "Stop new: it brings fewer orders."),  # 21 against 0
        (0.3, {"old": 300}, 10, "Wait 7 days."),  # 5 against 0
        (0.3, {"old": 2, "new": 2}, 10, "Ship new: it brings more clicks per user than old."),
    ],
)
def test_harm_stops_an_arm_whatever_the_goal(report, clicks, every, price, headline):
    rankings = traffic(new=clicks)
    events = purchases(rankings, every, {"old": 10, "new": price}.get)
    assert report(rankings, events)[0]["decisions"][0]["headline"] == headline


@pytest.mark.parametrize(("gap", "headline"), [(1, "Stop bad: it"), (300, "Ship new: it")])
def test_a_winner_that_must_wait_does_not_keep_a_harmful_arm_running(report, gap, headline):
    clicks, split = {"old": 1, "new": 2, "bad": 1}, dict.fromkeys(("old", "new", "bad"), 1 / 3)
    arms = enumerate([*clicks] * 500)
    rankings = [ranking(f"u{n}", arm, gap * n, clicks[arm], split=split) for n, arm in arms]
    [decision] = report(rankings, purchases(rankings, {"old": 2, "new": 2}))[0]["decisions"]
    assert (decision["headline"].startswith(headline), decision["harmful"]) == (True, ["bad"])


def test_money_and_orders_as_goals(report):
    rankings = traffic(new=0.1)
    events = purchases(rankings, {"old": 2, "new": 2}, {"old": 10, "new": 15}.get)
    tables, printed = report(rankings, events, "--goal", "revenue")
    assert "Ship new: it brings more money per user than old." in printed
    old, new = tables["arms"]
    assert new["revenue"]["lift"] == pytest.approx(0.5, abs=0.01)
    assert old["orders"]["total"] == old["conversions"]["total"] == (old["users"] + 1) // 2
    for goal in ("orders", "conversions"):
        [decision] = report(rankings, events, "--goal", goal)[0]["decisions"]
        assert (decision["goal"], decision["best"]) == (goal, None)


@pytest.mark.parametrize("control", ["no-personalisation", "new"])
def test_a_test_against_no_personalisation_gives_the_extra_money(report, control):
    split = {"no-personalisation": 0.5, "new": 0.5}
    rankings = [ranking(f"u{n}", [*split][n % 2], 300 * n, split=split) for n in range(4000)]
    events = purchases(rankings, dict.fromkeys(split, 2), lambda arm: 15 if arm == "new" else 10)
    printed = report(rankings, events, "--goal", "revenue", "--control", control)[1]
    assert "among the 2,000 users of new: about 15,000, and between" in printed


def test_an_open_question_is_no_advice_to_turn_personalisation_off(report):
    split = {"no-personalisation": 0.5, "new": 0.5}
    rankings = [ranking(f"u{n}", [*split][n % 2], n * DAY, split=split) for n in range(40)]
    assert "Stop: there are too few clicks to tell." in report(rankings)[1]


def test_other_types_count_as_orders_or_as_conversions(report):
    rankings = traffic(new=0.3)
    events = purchases(rankings, {"old": 2, "new": 5}, kind="signup")
    assert "Choose --order-types from the export's: signup" in report(rankings, events)[1]
    assert "it brings fewer orders" in report(rankings, events, "--order-types", "Signup")[1]
    printed = report(rankings, events, "--conversion-types", "signup")[1]
    assert "Stop new: it brings fewer conversions." in printed
    carts = purchases(rankings, {"old": 5, "new": 2}, kind="cart")
    events = carts + purchases(rankings, {"old": 2, "new": 5})
    tables, _ = report(rankings, events, "--goal", "conversions", "--conversion-types", "cart")
    assert [tables["decisions"][0][key] for key in ("outcome", "action")] == ["trade_off", "stop"]


def test_without_a_split_it_reports_each_scenario(report, tmp_path):
    rankings = [ranking("ann", None, 100, 2, split=None), ranking("bo", None, 100, scenario=None)]
    bought = {"user_id": "ann", "item_id": "a", "time": 200, "type": "purchase", "value": 12.5}
    tables, printed = report(rankings, [bought])
    assert "home: rankings 1, clicks 2, orders 1, attributed money 12.50" in printed
    assert (tables["decisions"], len(tables["scenarios"])) == ([], 2)
    assert "Attributed money is not extra money" in (tmp_path / "report" / "report.md").read_text()


def test_rankings_under_an_earlier_split_are_left_out(report):
    sale = [ranking(f"s{n}", "old", n, 4, split={"old": 0.9, "new": 0.1}) for n in range(900)]
    tables, printed = report(sale + traffic())
    assert tables["decisions"][0]["outcome"] == "undecided"
    assert "leaves out 900 rankings" in printed


def test_a_shadow_is_compared_and_never_counted(report, tmp_path):
    served = [ranking("ann", "old", 100, 1), ranking("bob", "old", 200)]
    shadows = [
        served[0] | {"shown": ["a", "x", "b", "y"], "latency_ms": 90.0, "cost_usd": 0.01},
        served[1] | {"shown": [], "error": "deadline"},
    ]
    for row in shadows:
        row |= {"shadow_of": row["ranking_id"], "ranking_id": "s", "backend": "<b>jev"}
    tables, _ = report(served + shadows)
    [shadow] = tables["shadows"]
    assert (shadow["same_first"], shadow["same_top"], shadow["p50_ms"]) == (1, 0.5, 90)
    assert (shadow["rankings"], shadow["failed"], tables["arms"][0]["rankings"]) == (1, 1, 2)
    page = (tmp_path / "report" / "report.html").read_text()
    assert "cannot say whether the shadow is better" in page
    assert "<b>jev" not in page


@pytest.mark.parametrize(
    ("rankings", "flags", "message"),
    [
        ([], [], "holds no ranking"),
        ([{"ranking_id": "r", "time": [1]}], [], "rankings.jsonl is not as"),
        ([{"id": "r"}], [], "have no `ranking_id`"),
        ([ranking("u", "old", 1.8e12)], [], "no `time` in seconds"),
        ([ranking("u", "old", 1, split={"old": None})], [], "`split` is damaged: old"),
        (traffic(users=4), ["--control", "olf"], "no 'olf', only: new, old"),
        (traffic(users=4), ["--gain", "10"], "write 0.05 for 5%"),
    ],
)
def test_bad_input_is_named(report, rankings, flags, message):
    with pytest.raises(BenchError, match=message):
        report(rankings, [], *flags)


def test_one_crawler_neither_hides_a_gain_nor_skews_the_table(report):
    crawler = [ranking("crawler", "old", 2000 + n, 4) for n in range(1000)]
    tables, printed = report(traffic(new=0.3, users=600, gap=2000) + crawler)
    old, new = (row["clicks"] for row in tables["arms"])
    assert tables["decisions"][0]["best"] == "new"
    assert old["total"] > 4000 > new["total"]
    assert new["per_user"] / old["per_user"] - 1 == pytest.approx(new["lift"])
    assert "such as crawlers or wholesalers, have 9" in printed


def test_the_interval_holds_a_large_lift_on_an_uneven_split():
    rng, challenged, missed = np.random.default_rng(0), np.arange(20_000) < 2000, 0
    for _ in range(100):
        clicks = rng.poisson(np.where(challenged, 0.01, 0.1)).astype(float)
        lift = daily_looks.decision({"clicks": clicks}, challenged, 0.1, "clicks").lifts["clicks"]
        missed += not lift["b"].low <= -0.9 <= lift["b"].high
    assert missed <= 2


def test_real_order_values_seldom_make_a_winner(shared_data):
    orders, rng = daily_looks.read_orders(shared_data / "online-retail"), np.random.default_rng(0)
    drawn = (daily_looks.real_customers(orders, 28, rng) for _ in range(40))
    found = [daily_looks.money_findings(*each, 0.1, rng) for each in drawn]
    assert sum(not each.isdisjoint(daily_looks.FALSE_FINDINGS) for each in found) <= 2


def test_daily_looks_seldom_name_a_winner_between_equals():
    world, rng = daily_looks.World("", 0.2, 100, 0.4, 0.1), np.random.default_rng(0)
    assert sum(daily_looks.names_a_winner(world, rng) for _ in range(40)) <= 2


def test_a_planted_gain_is_found_at_about_the_predicted_traffic():
    world, rng = daily_looks.World("", 0.5, 2000, 0.4, 0.03), np.random.default_rng(0)
    ratios = [daily_looks.traffic_to_find_the_gain(world, rng, 20) for _ in range(30)]
    assert 0.5 < np.quantile(ratios, 0.8) < 1.3
