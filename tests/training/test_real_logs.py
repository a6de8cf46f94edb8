"""Baskets, times, attributes and the user's own cases."""

import numpy as np
import pytest

from nextrank.bundle import Bundle
from nextrank.errors import NextrankError
from nextrank.training.evaluate.figures import describe
from tests.support import market, shop
from tests.support.answers import ids, scores, warnings
from tests.support.server import serve
from tests.support.shop import rerank

EVENTS, CASES = market.history()
NOW = CASES[-1]["time"] + 600


@pytest.fixture(scope="module")
def client(market_bundle):
    backends = ["fusion", "buy-again", "recent", "trending"]
    with serve(bundle=market_bundle, enabled_backends=backends) as client:
        yield client


def first_of(client, candidates, history=(), **fields):
    return ids(rerank(client, list(history), candidates, **{"time": NOW} | fields))[0]


@pytest.mark.parametrize(
    ("timed", "basket", "copies", "holdout"),
    [(True, 1, 2, "last"), (False, 1, 2, "last"), (True, 6, 1, "last"), (True, 6, 2, "time")],
)
def test_no_model_beats_chance_on_noise(tmp_path, timed, basket, copies, holdout):
    rng, items = np.random.default_rng(0), list(market.ITEMS)
    events = [
        (f"u{user}", item, time, "buy")
        for user in range(300)
        for time in np.sort(market.START + rng.integers(10**6, size=4)).tolist()
        for item in rng.choice(items, basket, replace=False).tolist()
        for _ in range(copies)
    ]
    options = {"holdout": holdout, "repeats": "keep", "time_column": None if timed else "none"}
    _, figures = market.train_on(tmp_path, events, epochs={"sasrec": 3, "fusion": 2}, **options)
    gains = 1 / np.log2(np.arange(10) + 2)
    chance = basket / len(items) * gains.sum() / gains[:basket].sum()
    margin = 3.5 * (0.17 if basket == 1 else 0.12) / figures["sasrec"]["users"] ** 0.5
    for model, row in figures["sasrec"]["models"].items():
        assert row["ndcg_at_10"] < chance + margin, model


def test_a_basket_is_held_out_whole_and_is_not_in_its_history(tmp_path):
    events = [
        (f"u{user}", f"i{(7 * user + 3 * visit + place) % 80}", market.START + 99 * visit, "buy")
        for user in range(30)
        for visit in range(3)
        for place in range(3)
    ]
    bundle, _ = market.train_on(tmp_path, events, models=["sasrec"])
    for case in shop.read_cases(bundle):
        own = [(item, time) for user, item, time, _ in events if user == case["user_id"]]
        assert sorted(case["targets"]) == sorted(item for item, _ in own[6:])
        assert sorted((each["id"], each["time"]) for each in case["history"]) == sorted(own[:6])


def test_the_table_has_the_rules_and_fusion_beats_them(market_bundle):
    manifest = Bundle(market_bundle).manifest
    ndcg = {
        name: row["ndcg_at_10"] for name, row in manifest.metrics["retriever"]["models"].items()
    }
    rivals = [ndcg[name] for name in ("retriever", "buy-again", "recent", "trending, live")]
    assert ndcg["fusion, live"] > ndcg["fusion"] > max(rivals) + 0.05
    assert "`fusion` is ahead" in describe(manifest)


def test_a_rule_that_wins_is_named(market_bundle):
    manifest = Bundle(market_bundle).manifest
    manifest.metrics["retriever"]["models"]["buy-again"]["ndcg_at_10"] = 1
    manifest.metrics["retriever"]["users"] = 3
    assert "does not beat the rule `buy-again`" in describe(manifest)
    assert "Only 3 cases" in describe(manifest)


def test_context_attributes_and_the_retrievers_score_count_for_items_never_seen(client):
    cheap, dear = ({"id": name, "price": price} for name, price in (("cheap", 9), ("dear", 90)))
    assert first_of(client, [dear, cheap], context={"device": "phone"}) == "cheap"
    assert first_of(client, [cheap, dear], context={"device": "desk"}) == "dear"
    assert first_of(client, [{"id": "low", "score": -1}, {"id": "high", "score": 1}]) == "high"
    branded = [{"id": brand, "brand": brand, "price": 50} for brand in market.BRANDS]
    history = [{"id": f"i{2 + 4 * n}", "time": NOW - 9999 * (9 - n)} for n in range(8)]
    assert first_of(client, branded, history) == "core"


def test_it_says_what_it_reads_and_ranks_an_empty_history_itself(client):
    described = client.get("/backends").json()["backends"][0]
    assert (described["reads_order"], described["needs_history"]) == (True, False)
    answer = rerank(client, [], [{"id": "i1", "price": "n/a", "colour": "red"}, "i2"])
    assert (answer["fallback"], None in scores(answer).values()) == (None, False)
    assert [warning["message"].count("'") for warning in answer["warnings"]] == [2]
    assert "'colour'" in answer["warnings"][0]["message"]


def test_a_history_is_read_by_its_times_and_a_basket_in_any_order(client):
    history = [{"id": f"i{n}", "time": NOW - 5000 + 1000 * (n // 3)} for n in range(9)]
    forward, backward = (
        rerank(client, each, ["i1", "i7", "i30"], time=NOW) for each in (history, history[::-1])
    )
    assert scores(forward) == scores(backward)
    assert len(backward["warnings"]) == 1


def test_explanations_have_a_legend_and_credit_nothing_that_is_missing(client):
    history = [{"id": "i1", "time": NOW - 900, "type": "purchase"}]
    found = rerank(client, history, ["i1", "unheard of"], explain=True, time=NOW)["explanation"]
    own, unknown = (reason["signals"] for reason in found["reasons"])
    assert {"attribute:price", "trend", "rhythm", "event:purchase"} <= own.keys()
    assert own.keys() == found["legend"].keys()
    assert {name for name, lift in unknown.items() if lift > 0} <= {"new", "retriever", "beside"}


def test_the_simple_rules(client):
    kinds = [("i1", "purchase"), ("i1", "purchase"), ("i2", "purchase"), ("i3", "view")]
    history = [{"id": i, "time": NOW - 9 + at, "type": kind} for at, (i, kind) in enumerate(kinds)]

    def ask(backend, candidates=("new", "i3", "i2", "i1"), time=NOW):
        return rerank(client, history, list(candidates), backend=backend, time=time)

    assert ids(ask("buy-again")) == ["i1", "i2", "new", "i3"]
    assert ids(ask("recent")) == ["i3", "i2", "i1", "new"]
    last = EVENTS[-1][2]
    plain = {
        name: sum(0.5 ** ((last - time) / 3600) for _, item, time, _ in EVENTS if item == name)
        for name in market.ITEMS
    }
    assert scores(ask("trending", market.ITEMS)) == pytest.approx(plain)
    assert "no_trend" in warnings(ask("trending", time=last - 86400))


@pytest.mark.slow
def test_a_place_on_the_page_is_not_taken_for_merit(tmp_path):
    """Dear items were mostly shown first, and first places get the clicks; cheap ones are liked."""
    rng, cases, items = np.random.default_rng(0), [], list(market.ITEMS)
    for number in range(1200):
        listed = rng.choice(items, 10, replace=False)
        dear = np.array([market.ITEMS[name]["price"] - 50 for name in listed]) / 25
        order = np.argsort(-dear + 0.7 * rng.normal(size=10))[:8]
        appeal = -0.4 * dear[order] - 1.6 * np.log1p(np.arange(8)) + rng.gumbel(size=8)
        shown = listed[order].tolist()
        case = {"user_id": f"v{number}", "time": NOW + number, "retrieved": listed.tolist()}
        cases.append(case | {"shown": shown, "targets": [shown[appeal.argmax()]]})
    clicked = [market.ITEMS[case["targets"][0]]["price"] for case in cases]
    assert np.mean(clicked) > 55
    bundle, _ = market.train_on(tmp_path, EVENTS[:400], cases, attributes=["price"])
    with serve(bundle=bundle, enabled_backends=["fusion"]) as client:
        found = scores(rerank(client, [], items))
    prices = [market.ITEMS[name]["price"] for name in found]
    assert np.mean(prices[:20]) < np.mean(prices[-20:])


@pytest.mark.slow
def test_it_learns_that_people_go_on_down_the_list_from_what_they_last_touched(tmp_path):
    rng, events, cases = np.random.default_rng(0), [], []
    for visit in range(1000):
        user, time = f"u{visit % 200}", market.START + 600 * visit
        listed, at = rng.choice(list(market.ITEMS), 12, replace=False).tolist(), rng.integers(11)
        events += [(user, listed[at], time - 20, "view"), (user, listed[at + 1], time + 5, "buy")]
        case = {"user_id": user, "time": time, "retrieved": listed, "targets": [listed[at + 1]]}
        cases.append(case)
    bundle, _ = market.train_on(tmp_path, events, cases, target_types=["buy"])
    listed = list(market.ITEMS)[:12]
    with serve(bundle=bundle, enabled_backends=["fusion"]) as client:
        for at in (1, 5, 9):
            viewed = {"id": listed[at], "time": NOW - 20, "type": "view"}
            assert first_of(client, listed, [viewed]) == listed[at + 1]


@pytest.mark.slow
def test_cases_without_times_or_with_too_few_still_give_a_bundle(tmp_path):
    notes, untimed = [], [{k: v for k, v in case.items() if k != "time"} for case in CASES[-30:]]
    bundle, _ = market.train_on(tmp_path, EVENTS, untimed, report=notes.append)
    assert "no `time`" in " ".join(notes)
    assert "takes 50 with a target" in " ".join(notes)
    with serve(bundle=bundle, enabled_backends=["fusion"]) as client:
        assert ids(rerank(client, [], ["c", "a", "b"])) == ["c", "a", "b"]


def test_cases_teach_a_model_where_the_events_are_too_few(tmp_path):
    notes = []
    _, figures = market.train_on(tmp_path, EVENTS[:40], CASES[20:1200], report=notes.append)
    ndcg = {name: row["ndcg_at_10"] for name, row in figures["retriever"]["models"].items()}
    assert "fixed blend" in " ".join(notes)
    assert ndcg["fusion"] > ndcg["retriever"] + 0.1


def test_holding_out_by_time_writes_the_newest_cases(tmp_path):
    bundle, figures = market.train_on(tmp_path, EVENTS[:600], CASES[100:300], holdout="time")
    written, learned_until = (
        shop.read_cases(bundle, "retriever"),
        Bundle(bundle).manifest.learned_until,
    )
    assert len(written) == figures["retriever"]["users"] == 30
    assert min(case["time"] for case in written) > learned_until
    assert written[-1]["retrieved"] == CASES[299]["retrieved"]
    with pytest.raises(NextrankError, match="With --cases, --holdout can be"):
        market.train_on(tmp_path, EVENTS[:600], CASES[100:300], holdout="last")
