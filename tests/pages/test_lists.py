"""Objectives, paging, fields and the rules that shape a page."""

import csv
import json
import random

import pytest

import nextrank
from nextrank.engine import paging
from tests.batch.test_batch import _leave_this_process_as_it_is, batch, write_cases  # noqa: F401
from tests.bench.scripted import replay
from tests.pages.asking import ask, refusal, service, titles
from tests.people.asking import codes, post
from tests.support.answers import ids, scores
from tests.support.homeware import ID, ITEMS, NOW


def pages(clients, between=lambda: None, **request):
    found, after = [], None
    while after or not found:
        answer = ask(clients[len(found) % len(clients)], after=after, **request)
        found.append(ids(answer))
        after = answer["next"]
        between()
    return found


def test_an_objective_orders_by_chance_times_worth_and_keeps_the_scores(client):
    asked = {"user_id": "u1", "candidates": list(ITEMS)}
    chances = scores(ask(client, **asked))
    for objective, name in (("value", "price"), ({"attribute": "margin"}, "margin")):
        answer = ask(client, objective=objective, **asked)
        assert scores(answer) == chances
        assert ids(answer) == sorted(chances, key=lambda key: -chances[key] * ITEMS[key][name])
    assert ids(ask(client, user_id="u1", scenario="till")) == ids(
        ask(client, user_id="u1", objective="value", top_n=3)
    )


def test_expected_money_follows_the_user_and_a_changed_price(client):
    def worth(history, candidate="MUG-0"):
        asked = {"history": history, "candidates": [candidate], "explain": True}
        return ask(client, objective="value", **asked)["explanation"]["worth"][0]

    bulk = {"id": "MUG-0", "time": NOW - 60, "type": "purchase", "quantity": 100}
    assert worth(["BAG-0"]) == 5
    assert worth(["BAG-0"], {"id": "MUG-0", "price": 10}) == 10
    assert 250 < worth([bulk]) == worth([bulk | {"value": 500}]) < 500
    assert worth([bulk | {"type": "click"}]) == 5


def test_an_objective_that_nothing_can_serve_says_what_to_send(client):
    asked = {"history": ["MUG-0"], "candidates": [{"id": "x", "title": "Red mug"}]}
    for more in ({}, {"objective": {"attribute": "profit"}}, {"backend": "lexical"}):
        answer = ask(client, **{"objective": "value"} | asked | more)
        assert codes(answer) == {"objective_skipped": 1}
    assert "attribute" in refusal(client, objective="margin")


@pytest.mark.parametrize(
    "asked", [{}, {"query": "mug"}, {"candidates": list(ITEMS)}, {"retrieve": 7}]
)
@pytest.mark.parametrize("ranked", [1000, 8])
def test_pages_hold_each_item_once_on_any_worker_while_events_arrive(
    bundle, tmp_path, monkeypatch, asked, ranked
):
    monkeypatch.setattr(paging, "RANKED_ITEMS", ranked)
    rng, rules = random.Random(0), {"filter": {"price": {"lt": 100}, "title": {"ne": "Red bag"}}}
    with service(bundle, state=str(tmp_path)) as live, service(bundle) as stateless:

        def buy():
            event = {"user_id": "u1", "item_id": rng.choice(list(ITEMS)), "type": "purchase"}
            post(live, "/events", events=[event | {"time": NOW - rng.random()}])

        found = pages([live, stateless], buy, user_id="u1", top_n=5, rules=rules, **asked)
    passing = [key for key, item in ITEMS.items() if item["price"] < 100 and key != "BAG-0"]
    assert sorted(key for page in found for key in page) == sorted(passing)


def test_a_pin_has_its_place_in_the_whole_list(client):
    rules = {"pin": [{"id": "PUR-3", "position": 7}, {"id": "TEA-0", "position": 2}]}
    for lists in ({}, {"candidates": list(ITEMS)}):
        found = pages([client], user_id="u1", top_n=5, rules=rules, **lists)
        assert (found[0][1], found[1][1], sum(map(len, found))) == ("TEA-0", "PUR-3", len(ITEMS))


def test_a_cursor_that_is_damaged_or_anothers_is_refused(client):
    asked = {"history": ["MUG-0"], "query": "mug", "top_n": 3}
    after = ask(client, **asked)["next"]
    assert ids(ask(client, **asked | {"after": after, "history": ["MUG-0", "BAG-1"], "top_n": 9}))
    flipped = [after[:at] + "AB"[after[at] == "A"] + after[at + 1 :] for at in range(len(after))]
    for damaged in (*flipped, after[:-1], after + "A", "é", "!"):
        assert "damaged" in refusal(client, **asked, after=damaged)
    for other in (
        {"query": "bag"},
        {"history": ["BAG-0"]},
        {"user_id": "u1"},
        {"rules": {"exclude": ["x"]}},
        {"cart": ["BAG-0"]},
    ):
        assert "another request" in refusal(client, **asked | other, after=after)
    assert "another request" in refusal(client, "/rerank", **asked, candidates=["a"], after=after)
    assert "1000000" in refusal(client, after="A" * 1_000_001)


def test_results_carry_the_fields_asked_for(client):
    listed = [{"id": "MUG-0", "price": 7}]
    [result] = ask(client, user_id="u1", candidates=listed, fields=["title", "price", "x"])[
        "results"
    ]
    assert result["fields"] == {"title": "Red mug", "price": 7, "x": None}
    assert "fields" not in ask(client, user_id="u1")["results"][0]
    assert "up to 32 names" in refusal(client, fields="title")


@pytest.mark.parametrize(("count", "window"), [(1, 4), (0, None), (2, None)])
def test_max_seen_caps_what_the_user_has(client, count, window):
    had = [ID[f"red {thing}"] for thing in ("mug", "saucer", "bag", "purse", "lantern")]
    rules = {"max_seen": {"count": count, "window": window}}
    assert len(set(had) & set(ids(ask(client, history=had, top_n=10)))) > 2
    is_seen = [key in had for key in ids(ask(client, history=had, rules=rules, top_n=20))]
    assert max(sum(is_seen[at : at + (window or 20)]) for at in range(20)) == count


def test_retrieval_brings_enough_for_max_seen_and_leaves_a_later_pin_to_its_page(client):
    had, rules = list(ITEMS)[:20], {"max_seen": {"count": 1, "window": 4}}
    found = ids(ask(client, history=had * 3, rules=rules, retrieve=8, top_n=8))
    assert sum(key in had for key in found) == 2
    rules = {"pin": [{"id": "PUR-3", "position": 11}]}
    asked = {"history": ["MUG-0"], "query": "mug", "retrieve": 4, "top_n": 4}
    assert pages([client], rules=rules, **asked)[2][2] == "PUR-3"


def test_pins_and_boosts_hold_between_their_dates(client):
    dates = {"from": "2030-06-01", "until": "2030-06-02"}
    pin = {"pin": [{"id": "PUR-3", "position": 1, **dates}]}
    boost = {"boost": [{"where": {"id": "PUR-3"}, "by": 1000, **dates}]}
    times = ["2030-05-31T23:59:59Z", "2030-06-01", "2030-06-02T23:59:59Z", "2030-06-03"]
    for rules in (pin, boost):
        firsts = [ids(ask(client, user_id="u1", rules=rules, time=time))[0] for time in times]
        assert [key == "PUR-3" for key in firsts] == [False, True, True, False]
    for bad, cause in (
        ({"until": "Monday"}, "cannot be read"),
        ({"until": 5}, "later than"),
        ({"until": 20300602}, "hyphens"),
    ):
        assert cause in refusal(client, rules={"pin": [pin["pin"][0] | bad]})


def test_python_batch_and_the_bench_ask_as_http_does(bundle, client, tmp_path):
    subjects = [{"cart": ["MUG-0"]}, {"query": "blue bag"}, {"item_id": "BAG-1"}]
    expected = [titles(client, top_n=3, **subject) for subject in subjects]
    with nextrank.Reranker.load(bundle, enabled_backends=["fusion"]) as ranker:
        first = ranker.recommend(top_n=2, time=NOW, fields=["title"], **subjects[1])
        second = ranker.recommend(top_n=1, time=NOW, after=first.next, **subjects[1])
    assert first.results[0].fields["title"].lower() == expected[1][0]
    assert second.results[0].id == ID[expected[1][2]]

    cases = [
        s | {"time": NOW, "target": ID[top[0]]} for s, top in zip(subjects, expected, strict=True)
    ]
    flags = "--bundle", bundle, "--backends", "fusion", "--recommend", "--top-n", 3
    file = write_cases(tmp_path, cases)
    batch(*flags, "--cases", file, "--fields", "title,price", "--out", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert [row["title"].lower() for row in rows] == [title for top in expected for title in top]
    assert float(rows[0]["price"]) == 5

    file = write_cases(tmp_path, [case | {"retrieved": list(ITEMS)} for case in cases])
    batch(*flags[:4], "--cases", file, "--out", tmp_path / "out.parquet")
    replay(str(client.base_url), file, tmp_path / "bench", ["fusion"], k=[32])
    scored = map(json.loads, (tmp_path / "bench" / "scores.jsonl").read_text().splitlines())
    by_line = {each["line"]: each["ndcg_at_10"]["fusion"] for each in scored}
    assert (len(by_line), by_line[1], by_line[2]) == (3, 1, 1)
