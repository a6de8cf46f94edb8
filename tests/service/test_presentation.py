"""Presentation order, permutations and shortlists."""

import asyncio
import random

import numpy as np
import pytest

from nextrank.backends.base import Notice, Scores
from nextrank.telemetry.usage import Usage
from tests.service.stubs import Stub, by_id, failing, rerank, warnings
from tests.support.answers import ids, scores
from tests.support.server import serve

LETTERS = list("abcdefgh")
SENSITIVE = {"order_sensitive": True}
ALPHABET = by_id({letter: -place for place, letter in enumerate(LETTERS)})


def favours_the_first(query):
    return Scores(
        1 / np.arange(1, len(query.candidates) + 1),
        warnings=[Notice("repaired", "Repaired.")],
        usage=Usage(10, 1, 0.25),
        explanation={"prompts": [seen(query)]},
    )


def seen(query):
    return "".join(item.id for item in query.candidates)


def shuffles(count=10):
    return [random.Random(seed).sample(LETTERS, len(LETTERS)) for seed in range(count)]


@pytest.fixture(scope="module")
def stubs():
    all_three = asyncio.Barrier(3)

    async def only_together(query):
        await all_three.wait()
        return favours_the_first(query)

    def after(first_stage, behave=favours_the_first, **traits):
        traits |= SENSITIVE | {"max_candidates": 3}
        shortlist = {"backend": first_stage, "size": 3}
        return Stub(behave, traits, shortlist=shortlist, fallback=first_stage)

    return {
        "biased": Stub(favours_the_first, SENSITIVE),
        "thrice": Stub(only_together, SENSITIVE, permutations=3, concurrency=1),
        "single": Stub(favours_the_first, SENSITIVE, permutations=3),
        "alphabet": Stub(ALPHABET),
        "flat": Stub(by_id({})),
        "reader": Stub(traits={"needs": "text"}),
        "two_stage": after("alphabet", by_id({"c": 3, "a": 2, "b": 1, "h": 9})),
        "after_flat": after("flat"),
        "after_caller": after("passthrough"),
        "after_reader": after("reader"),
        "text_stage": after("alphabet", needs="text", needs_history=False),
        "broken_stage": after("alphabet", failing(MemoryError())),
    }


@pytest.fixture(scope="module")
def client(stubs):
    with serve(stubs) as client:
        yield client


@pytest.mark.parametrize("backend", ["biased", "thrice", "after_flat"])
def test_by_default_scores_ignore_the_order_sent(client, backend):
    answers = [scores(rerank(client, backend=backend, candidates=each)) for each in shuffles()]
    assert all(answer == answers[0] for answer in answers)


def test_given_order_is_presented_as_sent(client):
    for candidates in shuffles():
        assert ids(rerank(client, candidates=candidates, order="given")) == candidates


def test_the_canonical_order_favours_no_item_across_users(client):
    winners = {ids(rerank(client, history=[user], candidates=LETTERS))[0] for user in range(60)}
    assert winners == set(LETTERS)


@pytest.mark.parametrize("order", ["canonical", "given"])
def test_permutations_run_together_and_are_averaged(client, stubs, order):
    answer = rerank(client, backend="thrice", candidates=LETTERS, order=order, explain=True)
    shown = [seen(query) for query in stubs["thrice"].queries[-3:]]
    means = {id_: np.mean([1 / (1 + each.index(id_)) for each in shown]) for id_ in LETTERS}
    assert scores(answer) == pytest.approx(means)
    assert len(set(shown)) == 3
    assert (shown[0] == "abcdefgh") == (order == "given")
    assert answer["usage"] == {"input_tokens": 30, "output_tokens": 3, "cost_usd": 0.75}
    assert answer["explanation"]["prompts"] == shown
    assert len(answer["warnings"]) == 1


def test_one_candidate_is_presented_once(client):
    assert rerank(client, backend="single", candidates=["a"])["usage"]["input_tokens"] == 10


def test_a_shortlist_is_reordered_and_the_rest_follow_the_first_stage(client):
    for candidates in shuffles(3):
        answer = rerank(client, backend="two_stage", candidates=candidates)
        assert ids(answer) == list("cabdefgh")
        assert list(scores(answer).values()) == [3, 2, 1, *[None] * 5]
        assert (answer["warnings"], answer["tied"]) == ([], 0)


def test_passthrough_shortlists_the_callers_first(client):
    answer = rerank(client, backend="after_caller", candidates=LETTERS[::-1])
    assert (set(ids(answer)[:3]), ids(answer)[3:]) == (set("hgf"), list("edcba"))


def test_a_shortlist_holds_only_what_the_backend_can_score(client):
    candidates = ["a", "b", *({"title": letter} for letter in "hgfe")]
    answer = rerank(client, backend="text_stage", candidates=candidates)
    assert (set(ids(answer)[:3]), ids(answer)[3:]) == (set("efg"), list("abh"))


def test_a_first_stage_that_cannot_use_the_history_is_replaced(client):
    answer = rerank(client, backend="after_reader", candidates=LETTERS)
    assert (answer["backend"], ids(answer)[3:]) == ("after_reader", list("defgh"))
    assert "shortlist_fallback" in warnings(answer)


def test_a_first_stage_that_is_also_the_fallback_runs_once(client, stubs):
    calls = len(stubs["alphabet"].queries)
    answer = rerank(client, backend="broken_stage", candidates=LETTERS[::-1])
    assert (answer["backend"], ids(answer)) == ("alphabet", LETTERS)
    assert len(stubs["alphabet"].queries) == calls + 1


def test_equal_means_over_permutations_tie():
    rounds = iter([{"a": 0.01, "b": 0.03}, {"a": 0.06, "b": 0.04}])
    stub = Stub(lambda query: by_id(next(rounds))(query), {"order_sensitive": True}, permutations=2)
    with serve({"stub": stub}) as client:
        answer = client.post("/rerank", json={"history": ["h"], "candidates": ["a", "b"]}).json()
    assert answer["tied"] == 2
    assert [(each["id"], each["score"]) for each in answer["results"]] == [
        ("a", 0.035),
        ("b", 0.035),
    ]
