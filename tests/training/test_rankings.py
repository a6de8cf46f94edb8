"""What trained and text backends make of the made-up shop, through HTTP."""

import shutil
from itertools import product

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from nextrank.bundle import Bundle
from nextrank.bundle.writing import BundleWriter
from tests.support import shop
from tests.support.answers import ids, scores
from tests.support.server import serve
from tests.support.shop import rerank

HISTORY = ["camp3", "camp4", "camp5"]
OTHERS = ["camp11", "camp12", "bake6", "bike6", "play6"]
NEW_TITLES = {
    "camp": "camping mug",
    "bake": "baking paper",
    "bike": "bicycle bell",
    "play": "electric guitar case",
}


@pytest.fixture(scope="module")
def client(shop_bundle):
    with serve(bundle=shop_bundle) as client:
        yield client


def mean_reciprocal_rank(client, cases, backend):
    ranks = []
    for case in cases:
        answer = rerank(client, case["history"], sorted(case["retrieved"]), backend=backend)
        ranks.append(ids(answer).index(case["target"]) + 1)
    return np.mean(1 / np.array(ranks))


@pytest.mark.parametrize(
    ("backend", "floor"),
    [("lexical", 0.2), ("semantic", 0.2), ("lightgcn", 0.2), ("sasrec", 0.7), ("fusion", 0.8)],
)
def test_it_finds_the_held_out_items(client, shop_bundle, backend, floor):
    """A random order scores 0.08."""
    assert mean_reciprocal_rank(client, shop.read_cases(shop_bundle)[:60], backend) > floor


def test_fusion_is_the_default(client):
    answer = rerank(client, HISTORY, [*OTHERS, "camp6"])
    assert (answer["backend"], ids(answer)[0]) == ("fusion", "camp6")
    assert answer["model"].startswith("shop@")


@pytest.mark.parametrize("backend", ["fusion", "semantic"])
def test_a_new_candidate_is_ranked_by_its_text(client, backend):
    """One list would hang on the seed and on the CPU's rounding. Chance wins one in seven."""
    new = [{"title": title} for title in NEW_TITLES.values()]
    wins = []
    for theme, start in product(NEW_TITLES, range(10)):
        history = [f"{theme}{start + step}" for step in range(3)]
        others = [f"{other}6" for other in NEW_TITLES if other != theme]
        first = ids(rerank(client, history, [*others, *new], backend=backend))[0]
        wins.append(first == NEW_TITLES[theme])
    assert np.mean(wins) > 0.5


@pytest.mark.parametrize("backend", ["fusion", "semantic"])
def test_a_new_history_item_counts_by_its_text(client, backend):
    """Chance wins one in four."""
    wins = []
    for theme, number in product(NEW_TITLES, range(shop.PER_THEME)):
        candidates = [f"{each}{number}" for each in NEW_TITLES]
        answer = rerank(client, [{"title": NEW_TITLES[theme]}], candidates, backend=backend)
        wins.append(ids(answer)[0] == f"{theme}{number}")
    assert np.mean(wins) > 0.5


def test_a_catalog_file_adds_items_without_retraining(shop_bundle, client, tmp_path):
    (tmp_path / "new.csv").write_text("id,title\nmug,large camping mug\n")
    inline = rerank(client, HISTORY, [*OTHERS, {"id": "mug", "title": "large camping mug"}])
    with serve(bundle=shop_bundle, catalog=tmp_path / "new.csv") as updated:
        assert scores(rerank(updated, HISTORY, [*OTHERS, "mug"])) == scores(inline)


def test_fusions_odds_between_two_items_ignore_the_others(client):
    pair, crowd = (scores(rerank(client, HISTORY, OTHERS[:count])) for count in (2, 5))
    odds = [found["camp11"] / found["camp12"] for found in (pair, crowd)]
    assert odds[0] == pytest.approx(odds[1], rel=1e-4)


def test_sasrec_scores_an_item_alike_alone_and_among_others(client):
    alone, crowd = (rerank(client, HISTORY, OTHERS[:n], backend="sasrec") for n in (1, 5))
    assert scores(alone)["camp11"] == scores(crowd)["camp11"]


@pytest.mark.parametrize("backend", ["lexical", "semantic"])
def test_equal_text_ties_in_the_callers_order(client, backend):
    twins = [{"id": str(number), "title": "camping stove"} for number in range(23, 0, -1)]
    answer = rerank(client, HISTORY, twins, backend=backend)
    assert (ids(answer), answer["tied"]) == ([twin["id"] for twin in twins], 23)


@pytest.mark.parametrize("backend", ["fusion", "lexical", "semantic"])
def test_the_explanation_names_the_history_item_and_signals(client, backend):
    answer = rerank(client, ["bake5", "camp5"], ["play1", "camp6"], backend=backend, explain=True)
    reason = answer["explanation"]["reasons"][1]
    assert reason["history"][0]["id"] == "camp5"
    assert "words" in reason["signals"]
    assert max(reason["signals"].values()) > 0


def test_lightgcn_uses_a_known_users_own_vector(client, shop_bundle):
    case = shop.read_cases(shop_bundle, "lightgcn")[0]
    ask = {"candidates": case["retrieved"], "backend": "lightgcn"}
    known = rerank(client, [], user_id=case["user_id"], **ask)
    stranger = rerank(client, case["history"], user_id="stranger", **ask)
    assert ids(known) == case["retrieved"]
    assert scores(stranger) == scores(rerank(client, case["history"], **ask)) != scores(known)


def test_fusion_puts_repeats_last_where_users_never_repeat(client):
    assert ids(rerank(client, HISTORY, ["camp5", "camp6", "camp7", "camp8"]))[-1] == "camp5"


def test_fusion_puts_repeats_first_where_users_mostly_repeat(tmp_path, capsys):
    bundle = shop.train(tmp_path, shop.make_events(repeat_rate=0.7))
    assert "--repeats keep" in capsys.readouterr().out
    assert all(case["history"][0]["id"] in case["retrieved"] for case in shop.read_cases(bundle))
    with serve(bundle=bundle, enabled_backends=["fusion"]) as client:
        assert ids(rerank(client, HISTORY, [*OTHERS, "camp8", "camp4"]))[0] == "camp4"


def test_a_copy_of_the_encoder_stands_in_for_the_recorded_one(shop_bundle, client, tmp_path):
    recorded = Bundle(shop_bundle).manifest.encoder
    source = snapshot_download(recorded.name, revision=recorded.revision, allow_patterns="*.json")
    (tmp_path / "encoder").symlink_to(source)
    manifest = Bundle(copied := shutil.copytree(shop_bundle, tmp_path / "shop")).manifest
    manifest.encoder.name = "/a/folder/left/behind"
    BundleWriter(copied, copied).finish(manifest)
    request = HISTORY, [*OTHERS, {"title": "large camping mug"}]
    with serve(bundle=tmp_path / "shop", encoder=str(tmp_path / "encoder")) as moved:
        assert scores(rerank(moved, *request)) == scores(rerank(client, *request))


@pytest.mark.slow
def test_one_off_sales_do_not_make_every_unsold_item_likely(tmp_path):
    """Half of the users end on an item that nobody else has, out of a far larger catalog."""
    titles = shop.TITLES | {f"rare{number}": f"oddment {number}" for number in range(20_000)}
    one_offs = [(f"u{user}", f"rare{user}", 1_800_000_000) for user in range(200)]
    bundle = shop.train(tmp_path, shop.make_events() + one_offs, titles, holdout="none")
    settings = {"backends": {"fusion": {"new_item_lift": 0}}, "enabled_backends": ["fusion"]}
    with serve(bundle=bundle, **settings) as client:
        found = scores(rerank(client, HISTORY, ["camp6", "rare19999"]))
    assert found["rare19999"] / found["camp6"] < 1 / 1000
