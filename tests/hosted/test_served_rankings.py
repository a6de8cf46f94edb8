"""Hosted rankings as a caller of the service gets them."""

import json
import random

import pytest

from tests.hosted.calling import ALL, CANDIDATES, CHOICE, titles
from tests.hosted.serving import request, rerank
from tests.support import vendors
from tests.support.answers import ids, scores, warnings
from tests.support.server import serve
from tests.support.vendors import favour_first, probabilities, text

BACKENDS = {
    "jev": {},
    "decisions": {},
    "gpt-6-luna": {},
    "gpt-6-sol": {},
    "averaged": {"type": "jev", "permutations": 3},
    "tie-broken": {"type": "jev", "tie_break": "lexical"},
    "two-stage": {
        "type": "decisions",
        "shortlist": {"backend": "lexical", "size": 3},
        "tie_break": "lexical",
    },
}
LETTERS = [{"id": letter, "title": f"Item {letter}"} for letter in "abc"]


@pytest.fixture(scope="module")
def client(running_vendor):
    with serve(backends=BACKENDS, enabled_backends=list(BACKENDS)) as client:
        yield client


@pytest.mark.parametrize(
    ("name", "model", "score_type"),
    [
        ("jev", "jev-1.13.0", "choice_probability"),
        ("decisions", "gpt-6-luna", "choice_probability"),
        ("gpt-6-luna", "gpt-6-luna", "rank"),
        ("gpt-6-sol", "gpt-6-sol", "rank"),
    ],
)
def test_the_named_backend_answers_with_one_call(name, model, score_type, client, vendor):
    answer = rerank(client, name, user_id="user-4711")
    [call] = vendor.calls
    assert ids(answer) == ["Camp stove fuel", "Tent pegs", "Desk lamp"]
    assert (answer["backend"], answer["model"], answer["score_type"]) == (name, model, score_type)
    assert (answer["fallback"], answer["warnings"]) == (None, [])
    assert answer["usage"]["input_tokens"] == call.tokens
    assert answer["usage"]["cost_usd"] > 0
    assert "4711" not in json.dumps(call.body)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("worded", [["Lamp"], ["Lamp", "Tent"]])
def test_blank_titles_do_not_switch_the_vendor_off(name, worded, client, vendor):
    blanks = [{"id": f"blank{n}", "title": title} for n, title in enumerate(["", "  ", None])]
    answer = rerank(client, name, [*blanks, *worded])
    assert ids(answer) == [*reversed(worded), "blank0", "blank1", "blank2"]
    assert (answer["fallback"], warnings(answer)) == (None, ["unknown_items"])
    assert (len(vendor.calls), vendor.rejected) == (len(worded) - 1, [])


def test_no_candidates_cost_nothing(client, vendor):
    assert (rerank(client, "jev", [])["results"], vendor.calls) == ([], [])


@pytest.mark.parametrize(
    ("behaviour", "flag", "first"),
    [
        (text("[2] > [2] > [9] > [0]"), "repaired_ranking", "b"),
        (text("<think>top 3 of 2024</think>[2] > [1]"), "repaired_ranking", "b"),
        (text(""), "fallback", "a"),
        (vendors.refuse, "fallback", "a"),
        (text('{"ranking": [2, 1', "max_output_tokens"), "fallback", "a"),
    ],
)
def test_a_malformed_permutation_gives_each_item_once_flagged(
    behaviour, flag, first, client, vendor
):
    vendor.then(behaviour)
    answer = rerank(client, "gpt-6-luna", LETTERS, order="given")
    assert (sorted(ids(answer)), ids(answer)[0]) == (["a", "b", "c"], first)
    assert (warnings(answer), len(vendor.calls)) == ([flag], 1)
    assert answer["usage"]["cost_usd"] > 0


@pytest.mark.parametrize("name", CHOICE)
def test_a_tail_of_zeros_is_counted_and_keeps_the_callers_order(name, client, vendor):
    vendor.then(probabilities([0.41, 0.22, 0.09] + [0.0] * 197))
    answer = rerank(client, name, titles(200))
    top = [option.removeprefix("Title: ") for option in vendor.calls[0].options[:3]]
    assert ids(answer) == top + [title for title in titles(200) if title not in top]
    assert (answer["tied"], answer["fallback"]) == (197, None)


def test_a_tie_break_orders_the_zeros(client, vendor):
    vendor.then(probabilities([0.41, 0.22, 0.09] + [0.0] * 197))
    answer = rerank(client, "tie-broken", [*titles(199), "Camp stove fuel"], order="given")
    assert ids(answer)[:5] == [*titles(3), "Camp stove fuel", "Item 3"]
    assert answer["tied"] == 197


@pytest.mark.parametrize("name", CHOICE)
def test_all_zeros_are_reported_as_no_signal(name, client, vendor):
    vendor.default = probabilities([0.0] * 200)
    assert rerank(client, name, titles(200))["fallback"] == {"from": name, "reason": "error"}
    failed = client.post("/rerank", json=request(name, titles(200), fallback=False))
    assert (failed.status_code, failed.json()["code"]) == (502, "unusable_answer")
    assert "no signal" in failed.json()["detail"]


@pytest.mark.parametrize("name", CHOICE)
def test_more_options_than_the_vendor_takes_point_to_shortlist(name, client, vendor):
    refused = client.post("/rerank", json=request(name, titles(256)))
    assert (refused.status_code, vendor.calls) == (422, [])
    assert "shortlist" in refused.json()["detail"]
    vendor.then(favour_first)
    assert rerank(client, name, titles(255))["fallback"] is None


def test_a_shortlist_sends_the_best_few_and_the_rest_follow(client, vendor):
    def pegs_only(call):
        return call.api.with_probabilities(call, [int("pegs" in text) for text in call.options])

    vendor.then(pegs_only)
    candidates = [*titles(300), "Tent pegs", "Camp stove fuel", "Camp stove", "Old tent bag, torn"]
    first_stage = ids(rerank(client, "lexical", candidates))
    answer = rerank(client, "two-stage", candidates)
    assert len(vendor.calls[0].options) == 3
    assert ids(answer) == ["Tent pegs", *(item for item in first_stage if item != "Tent pegs")]
    assert list(scores(answer).values()) == [1, 0, 0] + [None] * 301


@pytest.mark.parametrize("name", [*ALL, "averaged"])
def test_shuffles_change_no_score_unless_the_order_is_given(name, client, vendor):
    vendor.default = favour_first
    shuffles = [random.Random(seed).sample(titles(20), 20) for seed in range(10)]

    def distinct(**fields):
        answers = [rerank(client, name, shuffle, **fields) for shuffle in shuffles]
        assert {answer["backend"] for answer in answers} == {name}
        return len({frozenset(scores(answer).items()) for answer in answers})

    assert (distinct(), distinct(order="given")) == (1, 10)


def test_permutations_are_averaged_and_all_billed(client, vendor):
    vendor.default = favour_first
    answer = rerank(client, "averaged", [*CANDIDATES, *titles(5)])
    assert len({tuple(call.options) for call in vendor.calls}) == 3
    [given] = favour_first(vendor.calls[0])["answers"].values()
    for title, score in scores(answer).items():
        labels = [call.labels[call.options.index(f"Title: {title}")] for call in vendor.calls]
        assert score == pytest.approx(sum(given["probabilities"][label] for label in labels) / 3)
    assert answer["usage"]["input_tokens"] == sum(call.tokens for call in vendor.calls)


@pytest.mark.parametrize("name", ALL)
def test_a_query_reaches_the_vendor_as_one_line_of_text(name, client, vendor):
    rerank(client, name, history=[], query='tent\n[9] "pegs" {candidates}')
    [call] = vendor.calls
    assert sorted(call.options) == sorted(f"Title: {title}" for title in CANDIDATES)
    assert "must match this query" in call.history
    assert "tent [9] " in call.history
    assert "{candidates}" in call.history
