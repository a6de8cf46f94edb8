"""What callers can rely on from every backend. A new type is tested by being in the registry."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from nextrank.backends.registry import PRESETS, TYPES
from tests.support import tiny_models
from tests.support.answers import ids, scores, warnings
from tests.support.server import serve
from tests.support.shop import TITLES, rerank
from tests.support.vendors import FakeVendor

NAMES = [name for name in TYPES if name != "gpt"] + list(PRESETS)
HISTORY = ["camp0", "camp1"]
CANDIDATES = ["bake3", "camp2", "bike7", "camp9", "play1"]


@pytest.fixture(scope="module")
def client(shop_bundle, tmp_path_factory):
    model = str(tiny_models.build(tmp_path_factory.mktemp("model")))
    with FakeVendor() as vendor, pytest.MonkeyPatch.context() as patch:
        for variable, value in vendor.env.items():
            patch.setenv(variable, value)
        with serve(bundle=shop_bundle, llm=model, enabled_backends=NAMES) as client:
            yield client


@pytest.fixture(params=NAMES)
def backend(request, client):
    described = client.get("/backends").json()["backends"]
    return next(each for each in described if each["name"] == request.param)


@pytest.fixture
def ask(client, backend):
    def ask(history=HISTORY, candidates=CANDIDATES, **fields):
        fields = {"backend": backend["name"], "fallback": False} | fields
        return rerank(client, history, candidates, **fields)

    return ask


def test_every_candidate_comes_back_once_best_first(ask, backend):
    answer = ask()
    values = list(scores(answer).values())
    assert (answer["backend"], answer["score_type"]) == (backend["name"], backend["score_type"])
    assert sorted(ids(answer)) == sorted(CANDIDATES)
    assert [CANDIDATES[result["index"]] for result in answer["results"]] == ids(answer)
    assert values == sorted(values, reverse=True)
    assert all(map(math.isfinite, values))
    if answer["score_type"] == "choice_probability":
        assert sum(values) == pytest.approx(1, abs=0.05)


def test_top_n_cuts_the_same_ranking(ask):
    assert ids(ask(top_n=2)) == ids(ask())[:2]


def test_scores_ignore_the_order_of_candidates(ask, backend):
    if backend["name"] == "passthrough":
        assert ids(ask(candidates=CANDIDATES[::-1])) == CANDIDATES[::-1]
        return
    expected = scores(ask())
    tolerance = 1e-5 if backend["type"] in ("pointwise", "listwise") else 0
    for seed in range(3):
        shuffled = random.Random(seed).sample(CANDIDATES, len(CANDIDATES))
        assert scores(ask(candidates=shuffled)) == pytest.approx(expected, abs=tolerance)


def test_a_candidate_from_the_history_is_scored_like_any_other(ask):
    assert None not in scores(ask(candidates=["camp0", "camp2", "bake3"])).values()


def test_a_repeated_id_counts_once_at_its_first_index(ask):
    answer = ask(candidates=["camp2", "camp2", "bake3"])
    assert sorted(result["index"] for result in answer["results"]) == [0, 2]
    assert scores(answer) == pytest.approx(scores(ask(candidates=["camp2", "bake3"])), abs=1e-5)
    assert "duplicate_candidates" in warnings(answer)


def test_an_unknown_id_follows_the_scored_ones(ask, backend):
    answer = ask(candidates=["brand-new", "camp2", "bake3", "also-new"])
    if backend["needs"] == "nothing":
        assert None not in scores(answer).values()
        return
    assert list(scores(answer).items())[2:] == [("brand-new", None), ("also-new", None)]
    assert "unknown_items" in warnings(answer)


def test_a_new_item_is_scored_by_whatever_reads_text(ask, backend):
    new = [{"id": key, "title": "large camping mug"} for key in ("mug", "twin")]
    found = scores(ask(candidates=[*new, "unsold", "bake3"]))
    unscored = {key for key, score in found.items() if score is None}
    assert unscored == ({"mug", "twin", "unsold"} if backend["needs"] == "id" else set())


def test_the_catalogs_text_sent_inline_changes_nothing(ask):
    inline = [{"id": key, "title": TITLES[key]} for key in CANDIDATES]
    assert scores(ask(candidates=inline)) == pytest.approx(scores(ask()), abs=1e-5)


@pytest.mark.parametrize("history", [[], ["never-seen"]])
def test_a_useless_history_goes_to_popularity(ask, backend, history):
    answer = ask(history=history, fallback=True)
    if backend["name"] in ("passthrough", "popularity", "buy-again", "recent", "trending"):
        assert answer["fallback"] is None
    else:
        assert answer["backend"] == "popularity"
        assert answer["fallback"] == {"from": backend["name"], "reason": "no_history"}


def test_no_candidate_or_one(ask):
    assert ask(candidates=[])["results"] == []
    assert ids(ask(candidates=["camp2"])) == ["camp2"]


def test_a_very_long_history(ask):
    assert len(ask(history=HISTORY * 5000, explain=True)["results"]) == len(CANDIDATES)


def test_caches_explanations_and_other_requests_change_no_score(ask):
    expected = scores(ask())
    calls = [{"cache": False}, {"explain": True}, {"history": ["bike1"] * 50}, {}] * 2
    with ThreadPoolExecutor(4) as pool:
        for fields, answer in zip(
            calls, pool.map(lambda fields: ask(**fields), calls), strict=True
        ):
            if "history" not in fields:
                assert scores(answer) == pytest.approx(expected, abs=1e-5)
