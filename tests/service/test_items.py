"""Items, order, ties and warnings in an answer."""

import itertools
import random

import numpy as np
import pytest

from nextrank.backends.base import Notice, Scores
from nextrank.schema.answers import RerankResponse
from nextrank.schema.items import ItemText
from tests.service.stubs import ABC, Stub, by_id, post, refusal, rerank, warnings
from tests.support.answers import ids, scores
from tests.support.server import serve


def number_in_title(query):
    return [float(item.text.title) for item in query.candidates]


def echo(query):
    return Scores(
        np.zeros(len(query.candidates)),
        warnings=[Notice("truncated", "Cut.")],
        model="echo-2026",
        per_candidate={"prompts": [f"about {item.id}" for item in query.candidates]},
        explanation={"note": ["kept", "as it is"]},
    )


class KnowsAnn(Stub):
    def usable(self, items):
        return np.isin(items.ids, list(ABC))

    def knows_user(self, user_id):
        return user_id in ("ann", "7")


@pytest.fixture(scope="module")
def stubs():
    text = {"needs": "text", "needs_history": False}
    return {
        "abc": Stub(),
        "titles": Stub(number_in_title, text),
        "reader": Stub(traits={"needs": "text"}),
        "echo": Stub(echo, text | {"order_sensitive": True}),
        "trained": KnowsAnn(traits={"needs": "id"}),
        "flat": Stub(by_id({"top": 1}), tie_break="abc"),
        "needy_ties": Stub(by_id({}), tie_break="reader"),
    }


@pytest.fixture(scope="module")
def client(stubs, tmp_path_factory):
    catalog = tmp_path_factory.mktemp("catalog") / "items.csv"
    catalog.write_text("item_id,title,description\ntent,Dome tent,Sleeps two\n007,Spy novel,\n")
    with serve(stubs, catalog=catalog) as client:
        yield client


def test_an_answer_has_the_documented_shape(client):
    answer = rerank(client)
    RerankResponse.model_validate(answer, strict=True, extra="forbid")
    assert answer.pop("timing_ms")["retries"] == 0
    assert len(answer.pop("ranking_id")) == 32
    assert answer == {
        "scenario": None,
        "arm": None,
        "backend": "abc",
        "model": "stub-1",
        "bundle": None,
        "score_type": "score",
        "tied": 0,
        "next": None,
        "results": [
            {"id": "c", "index": 2, "score": 0.9},
            {"id": "a", "index": 0, "score": 0.2},
            {"id": "b", "index": 1, "score": 0.1},
        ],
        "fallback": None,
        "warnings": [],
        "usage": None,
    }


def test_scores_stay_with_their_items_in_every_input_order(client):
    for candidates in itertools.permutations("abc"):
        answer = rerank(client, candidates=candidates)
        assert (ids(answer), scores(answer)) == (["c", "a", "b"], ABC)
        assert [candidates[result["index"]] for result in answer["results"]] == ids(answer)


def test_a_repeated_id_counts_once_at_its_first_index(client):
    answer = rerank(client, candidates=["a", "a", "b", "c"])
    assert [(r["id"], r["index"]) for r in answer["results"]] == [("c", 3), ("a", 0), ("b", 2)]
    assert scores(answer) == ABC
    assert "'a'" in warnings(answer)["duplicate_candidates"]


def test_two_ids_that_share_a_title_both_come_back(client):
    twins = [{"id": "x", "title": "1"}, {"id": "y", "title": "1"}]
    answer = rerank(client, backend="titles", candidates=twins)
    assert (ids(answer), answer["tied"], answer["warnings"]) == (["x", "y"], 2, [])


def test_ids_are_opaque_strings(client):
    sent = ["007", 7, "7", 0, "NA", 9007199254740993, 10**40, -1, "", {"id": 8}, {"title": "Mug"}]
    expected = ["007", "7", "0", "NA", "9007199254740993", str(10**40), "-1", "", "8", "Mug"]
    assert ids(rerank(client, backend="passthrough", candidates=sent)) == expected


def test_a_candidate_that_is_in_the_history_is_scored(client):
    assert scores(rerank(client, history=["a", "b"])) == ABC


@pytest.mark.parametrize(
    ("top_n", "expected"), [(1, "c"), (2.0, "ca"), (9, "cab"), (10**30, "cab"), (None, "cab")]
)
def test_top_n_cuts_the_list(client, top_n, expected):
    assert ids(rerank(client, top_n=top_n)) == list(expected)


def test_no_candidates_gives_an_empty_list_without_a_call(client, stubs):
    calls = len(stubs["reader"].queries)
    answer = rerank(client, backend="reader", history=[], candidates=[], explain=True)
    assert (answer["results"], answer["fallback"], answer["explanation"]) == ([], None, {})
    assert len(stubs["reader"].queries) == calls


def test_unscored_candidates_follow_in_the_callers_order(client):
    blanks = [{"id": "e", "title": ""}, {"id": "s", "title": "  "}, {"id": "n", "title": None}]
    candidates = ["z", *blanks, {"id": "lamp", "title": "-5"}]
    answer = rerank(client, backend="titles", candidates=candidates)
    assert list(scores(answer).items()) == [("lamp", -5), *((id_, None) for id_ in "zesn")]
    assert answer["tied"] == 0
    assert "4 of 5" in warnings(answer)["unknown_items"]
    assert "`title`" in warnings(answer)["unknown_items"]


def test_a_backend_is_not_called_when_it_can_score_nothing(client, stubs):
    calls = len(stubs["titles"].queries)
    assert scores(rerank(client, backend="titles")) == dict.fromkeys("abc")
    assert len(stubs["titles"].queries) == calls


def test_inline_fields_win_over_the_catalog(client, stubs):
    history = [{"id": "tent", "title": "Tunnel tent", "time": 17}, "nobody", "007"]
    candidates = [{"id": "tent", "categories": "Outdoors"}]
    answer = rerank(client, backend="reader", history=history, candidates=candidates)
    query = stubs["reader"].queries[-1]
    assert [item.text.title for item in query.history] == ["Tunnel tent", "Spy novel"]
    assert query.candidates[0].text == ItemText("Dome tent", "", ("Outdoors",), "Sleeps two")
    assert list(warnings(answer)) == ["unknown_history"]


def test_other_item_keys_are_named_in_a_warning(client):
    answer = rerank(client, history=[{"id": 1, "rating": 5}], candidates=[{"id": "a", "time": 1}])
    assert "'rating', 'time'" in warnings(answer)["ignored_keys"]


def test_warnings_stay_short(client):
    unknown = [f"{number}{'x' * 1000}" for number in range(500)]
    answer = rerank(client, backend="titles", candidates=unknown * 2, top_n=1)
    assert [len(message) < 500 for message in warnings(answer).values()] == [True, True]


@pytest.mark.parametrize("history", [[], ["never-seen"]])
def test_without_a_usable_history_passthrough_answers(client, history):
    answer = rerank(client, backend="trained", history=history)
    assert (answer["backend"], ids(answer)) == ("passthrough", ["a", "b", "c"])
    assert answer["fallback"] == {"from": "trained", "reason": "no_history"}
    response = post(client, backend="trained", history=history, fallback=False)
    assert refusal(response) == (422, "no_history")


def test_without_a_history_popularity_answers_if_it_is_on():
    with serve({"main": Stub(), "popularity": Stub(traits={"needs_history": False})}) as client:
        answer = rerank(client, history=[])
    assert (answer["backend"], ids(answer)) == ("popularity", ["c", "a", "b"])


@pytest.mark.parametrize("user_id", ["ann", 7])
def test_a_known_user_needs_no_history(client, user_id):
    assert rerank(client, backend="trained", history=[], user_id=user_id)["backend"] == "trained"


def test_ties_go_to_the_tie_break_and_then_keep_the_callers_order(client):
    answer = rerank(client, backend="flat", candidates=["y", "b", "x", "top", "c", "a"])
    assert (ids(answer), answer["tied"]) == (["top", "c", "a", "b", "y", "x"], 5)
    assert set(scores(answer).values()) == {0, 1}


def test_a_tie_break_that_fails_costs_only_a_warning(client):
    answer = rerank(client, backend="needy_ties")
    assert (ids(answer), answer["fallback"]) == (["a", "b", "c"], None)
    assert list(warnings(answer)) == ["tie_break_failed"]


def test_explanations_follow_the_request(client, stubs):
    candidates = [{"title": "p"}, "unknown", {"title": "p"}, *({"title": t} for t in "qrstu")]
    answer = rerank(client, backend="echo", candidates=candidates, explain=True, cache=False)
    prompts = ["about p", None, None, *(f"about {title}" for title in "qrstu")]
    assert answer["explanation"] == {"prompts": prompts, "note": ["kept", "as it is"]}
    assert (answer["model"], warnings(answer)["truncated"]) == ("echo-2026", "Cut.")
    assert (stubs["echo"].queries[-1].explain, stubs["echo"].queries[-1].cache) == (True, False)
    assert "explanation" not in rerank(client, backend="echo", candidates=candidates)


def plain_ranking(candidates):
    first = {}
    for index, item in enumerate(candidates):
        score = float(item["title"]) if item["title"] else None
        first.setdefault(item["id"], {"id": item["id"], "index": index, "score": score})
    scored = [result for result in first.values() if result["score"] is not None]
    values = [result["score"] for result in scored]
    unscored = [result for result in first.values() if result["score"] is None]
    ranked = sorted(scored, key=lambda result: -result["score"]) + unscored
    return ranked, sum(values.count(value) > 1 for value in values)


def test_random_requests_match_a_plain_sort(client):
    rng = random.Random(0)
    titles = [None, "0", "-0.0", "1", "-1", "0.5", "1e300", "-1e300", "2", "3"]
    for _ in range(100):
        candidates = [
            {"id": str(rng.randrange(30)), "title": rng.choice(titles)}
            for _ in range(rng.randrange(25))
        ]
        top_n = rng.randint(1, 25)
        answer = rerank(client, backend="titles", candidates=candidates, top_n=top_n)
        ranked, tied = plain_ranking(candidates)
        assert (answer["results"], answer["tied"]) == (ranked[:top_n], tied)


def test_a_request_at_the_default_limits_is_ranked(client):
    history = [{"id": number, "title": "Tent"} for number in range(10_000)]
    candidates = [{"title": str(number)} for number in range(5_000)]
    answer = rerank(client, backend="titles", history=history, candidates=candidates)
    assert ids(answer) == [str(number) for number in reversed(range(5_000))]


def test_the_catalog_can_be_searched(client):
    tent = {
        "id": "tent",
        "title": "Dome tent",
        "main_category": "",
        "categories": [],
        "description": "Sleeps two",
        "attributes": {},
    }
    assert client.get("/items", params={"q": "DOME"}).json() == {"items": [tent]}
    assert len(client.get("/items").json()["items"]) == 2
    assert len(client.get("/items?limit=1").json()["items"]) == 1
    assert refusal(client.get("/items?limit=0")) == (422, "bad_request")
