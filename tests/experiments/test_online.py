import json

import numpy as np
import pytest
from typer.testing import CliRunner

from bench.experiments import daily_looks
from nextrank_bench.cli import app
from nextrank_bench.errors import BenchError
from nextrank_bench.online.decision import decide

HALVES = {"old": 0.5, "new": 0.5}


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


def traffic(old=0.2, new=0.2, users=3000, new_share=0.5):
    rng, rates = np.random.default_rng(0), {"old": old, "new": new}
    arms = rng.choice(["old", "new"], users, p=[1 - new_share, new_share]).tolist()
    return [
        ranking(f"u{n}", arm, 1000 + 100 * n, rng.binomial(4, rates[arm]))
        for n, arm in enumerate(arms)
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
    ("settings", "outcome", "words"),
    [
        ({"new": 0.3}, "winner", "Switch to new"),
        ({"new": 0.1}, "worse", "Keep old: every other arm gets fewer"),
        ({"new": 0.0}, "worse", ", worse"),
        ({"old": 0.8, "new": 0.8}, "no_gain", "no arm gains as much as 10%"),
        ({}, "undecided", "days at the recent pace"),
        ({"users": 5}, "undecided", "Too few of the 5 users"),
        ({"new": 0.3, "new_share": 0.43}, "split_is_off", "for 50.0% set"),
    ],
)
def test_the_decision(report, settings, outcome, words):
    tables, printed = report(traffic(**settings))
    assert tables["decisions"][0]["outcome"] == outcome
    assert words in printed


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


def test_more_clicks_and_fewer_conversions_is_no_win(report):
    rankings = traffic(new=0.3)
    buyers = [row for n, row in enumerate(rankings) if n % (2 if row["arm"] == "old" else 4) == 0]
    events = [{"user_id": row["user_id"], "time": 1e9, "type": "order"} for row in buyers]
    assert "Choose --conversion-types from the export's: order" in report(rankings, events)[1]
    _, printed = report(rankings, events, "--conversion-types", "order")
    assert "new gets more clicks than old, but fewer conversions" in printed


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
        ([], [], "has an arm or a shadow"),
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


def test_one_crawler_neither_hides_a_gain_nor_makes_one():
    rng = np.random.default_rng(0)
    old, new = rng.poisson([[1.0], [1.2]], (2, 5000)).astype(float)
    old[0] = 50_000
    assert decide({"clicks": {"old": old, "new": new}}, HALVES, "clicks", 0.1).best == "new"


def test_daily_looks_seldom_name_a_winner_between_equals():
    world, rng = daily_looks.World("", 0.2, 100, 0.4, 0.1), np.random.default_rng(0)
    assert sum(daily_looks.names_a_winner(world, rng) for _ in range(40)) <= 2


def test_a_planted_gain_is_found_at_about_the_predicted_traffic():
    world, rng = daily_looks.World("", 0.5, 2000, 0.4, 0.03), np.random.default_rng(0)
    ratios = [daily_looks.traffic_to_find_the_gain(world, rng, 20) for _ in range(30)]
    assert 0.5 < np.quantile(ratios, 0.8) < 1.3
