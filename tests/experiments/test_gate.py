import logging
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_1samp

import nextrank
from nextrank.bundle import Bundle
from nextrank.bundle.writing import new_bundle
from nextrank.data.options import ReadOptions
from nextrank.data.sources import read_sources
from nextrank.errors import GateError
from nextrank.schema.cases import Case
from nextrank.schema.pasts import Pasts
from nextrank.training.gate import verdict
from nextrank.training.gate.comparison import CONFIDENCE, difference, ndcg
from nextrank.training.gate.evaluations import Evaluation, recent_trial
from nextrank.training.options import TrainOptions
from nextrank.training.write.refresh import refresh
from tests.support import shop
from tests.support.answers import scores
from tests.support.server import serve

RELEASE = Path(__file__).parents[1] / "release"
MIDNIGHT = 1_700_001_000
TODAY = pl.DataFrame(shop.make_events(), ["user_id", "item_id", "timestamp"], orient="row")
TODAY = TODAY.with_columns(type=pl.Series(np.resize(["view", "view", "purchase"], len(TODAY))))
YESTERDAY = TODAY.filter(pl.col("timestamp") <= MIDNIGHT)
ITEMS = pl.DataFrame({"item_id": list(shop.TITLES), "title": list(shop.TITLES.values())})


def train(out, events, items=ITEMS, **options):
    said = []
    brief = {"encoder": "none", "holdout": "none", "models": "sasrec", "epochs": 6, "gate": True}
    nextrank.train(events=events, items=items, out=out, report=said.append, **brief | options)
    return "\n".join(said)


@pytest.fixture(scope="module")
def yesterdays(tmp_path_factory):
    train(out := tmp_path_factory.mktemp("gate") / "shop", YESTERDAY, gate=False)
    return out


@pytest.fixture
def bundle(yesterdays, tmp_path):
    return shutil.copytree(yesterdays, tmp_path / "shop")


def refusal(bundle, events, **options):
    before = {path: path.read_bytes() for path in bundle.parent.rglob("*") if path.is_file()}
    with pytest.raises(GateError) as refused:
        train(bundle, events, **options)
    assert before == {p: p.read_bytes() for p in bundle.parent.rglob("*") if p.is_file()}
    return str(refused.value)


def shuffled(frame, column):
    return frame.with_columns(pl.col(column).shuffle(seed=0))


def renamed(frame, column):
    ids = frame[column].unique().sort()
    return frame.with_columns(pl.col(column).replace_strict(ids, ids.shuffle(seed=0)))


def test_an_ordinary_next_day_passes_and_is_learned_whole(bundle):
    said = train(bundle, TODAY)
    assert all(words in said for words in ("the old bundle", "buy-again", "Gate: passed."))
    assert Bundle(bundle).manifest.learned_until == TODAY["timestamp"].max()


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        (TODAY.head(len(TODAY) // 2), "number of events fell"),
        (TODAY.head(len(TODAY) * 85 // 100), "gone from the same period"),
        (YESTERDAY.filter(pl.col("timestamp") < MIDNIGHT - 30), "The events end at"),
        (TODAY.filter(pl.col("timestamp") > MIDNIGHT), "time span fell"),
        (TODAY.with_columns(type=pl.lit("view")), "'purchase' fell"),
        (TODAY.drop("timestamp"), "have no times"),
        (shuffled(TODAY, "item_id"), "mixed up"),
        (shuffled(TODAY, "user_id"), "mixed up"),
        (renamed(TODAY, "item_id"), "mixed up"),
        (renamed(TODAY, "user_id"), "mixed up"),
    ],
)
def test_a_damaged_export_is_refused(bundle, events, reason):
    assert reason in refusal(bundle, events)


def test_a_flag_overrides_the_old_setting_even_with_the_default(tmp_path):
    def settings(**flags):
        train(tmp_path / "shop", YESTERDAY, models="popularity", **flags)
        stored = Bundle(tmp_path / "shop").manifest.settings
        return stored["seed"], stored["ordered_ties"]

    assert settings(gate=False, seed=3, ties="file") == settings() == (3, True)
    assert settings(seed=0, ties="hash") == (0, False)


def test_mixed_up_titles_are_refused(bundle):
    assert "lost the title" in refusal(bundle, TODAY, items=shuffled(ITEMS, "title"))


def test_a_worse_model_is_refused(bundle):
    assert "worse than the old bundle" in refusal(bundle, TODAY, models="popularity")


def test_a_model_that_loses_to_a_rule_is_refused_unless_the_old_one_does_too(tmp_path):
    loyal = TODAY.with_columns(pl.col("item_id").first().over("user_id"))
    out = tmp_path / "shop"
    assert "worse than buy-again" in refusal(out, loyal, models="popularity")
    train(out, loyal.filter(pl.col("timestamp") <= MIDNIGHT), models="popularity", gate=False)
    assert "buy-again beats the old model and the new" in train(out, loyal, models="popularity")


@pytest.mark.slow
def test_without_newer_events_it_uses_what_both_held_out(shop_bundle, tmp_path):
    bundle = shutil.copytree(shop_bundle, tmp_path / "shop")
    reasons = refusal(bundle, TODAY.drop("type"), models="popularity", holdout="last")
    assert "worse than the old bundle" in reasons


def test_a_model_that_changed_much_needs_evidence(bundle):
    said = train(bundle, YESTERDAY, models="popularity")
    assert "no fair comparison with the old bundle is possible" in said
    assert "kept the old network" in said
    assert "sasrec" in Bundle(bundle).manifest.models


@pytest.mark.parametrize(("new", "is_kept"), [(0.256, True), (0.285, False)])
def test_a_large_loss_keeps_the_old_network_even_if_it_is_not_proved(new, is_kept):
    cases = [SimpleNamespace(user_id=f"u{user}") for user in range(140)]
    gains = {verdict.NEW: new + np.resize([0.2, -0.2], 140), verdict.OLD: np.full(140, 0.291)}
    result = verdict.EvaluationResult(Evaluation("recommend", "later events", cases), gains)
    assert result.lead(verdict.OLD).high > 0
    assert bool(list(verdict._doubts("recommend", 0.9, [result]))) == is_kept


def test_a_model_that_changed_little_needs_none(bundle):
    assert "Gate: passed." in train(bundle, YESTERDAY)


def test_python_hears_of_the_progress_and_gets_the_figures(bundle, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("nextrank.train"), "propagate", False)
    figures = nextrank.train(events=TODAY, items=ITEMS, out=bundle, holdout="none", gate=True)
    assert "Gate: training up to" in capsys.readouterr().err
    [evaluation] = figures["gate"]["evaluations"]
    assert evaluation["ndcg_at_10"]["the new model"] > evaluation["ndcg_at_10"]["popularity"]


def test_the_networks_of_a_format_1_bundle_are_carried_over(tmp_path):
    with tarfile.open(RELEASE / "bundle_v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    [old] = (Bundle(manifest.parent) for manifest in tmp_path.rglob("manifest.json"))
    ids = list(old.items.ids)
    events = pl.DataFrame({"user_id": ["a", "b"] * 6, "item_id": [*ids[:11], "new"]})
    with new_bundle(tmp_path / "new") as bundle:
        bundle.finish(refresh(old, read_sources(events), bundle, "cpu"))
    asked = {"history": ids[:2], "candidates": [ids[5], ids[3], "new"]}
    with serve(bundle=old.path) as before, serve(bundle=tmp_path / "new") as after:
        for backend in ("sasrec", "dcnv2", "lightgcn"):
            had, has = (scores(shop.rerank(c, backend=backend, **asked)) for c in (before, after))
            assert has[ids[5]] == pytest.approx(had[ids[5]])
        assert None not in scores(shop.rerank(after, backend="fusion", **asked)).values()


def test_a_released_bundle_guards_against_a_truncated_export(tmp_path):
    with tarfile.open(RELEASE / "bundle_v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    [manifest] = tmp_path.rglob("manifest.json")
    assert "number of events fell" in refusal(manifest.parent, TODAY.head(50))


@pytest.mark.parametrize("with_lists", [False, True])
def test_no_contender_has_learned_from_the_evaluation(with_lists):
    lists = TODAY.select(
        "user_id", time="timestamp", targets=pl.concat_list("item_id"), retrieved=list(shop.TITLES)
    )
    sources = read_sources(TODAY, None, lists if with_lists else (), ReadOptions(), print)
    trial = recent_trial(sources, TrainOptions(), MIDNIGHT)
    learned = [*trial.sources.log.times, *(case.time for case in trial.sources.cases)]
    judged = [case for evaluation in trial.evaluations for case in evaluation.cases]
    assert MIDNIGHT < max(learned) <= trial.cut < min(case.time for case in judged)
    assert [evaluation.kind for evaluation in trial.evaluations] == ["rerank"] * with_lists + [
        "recommend"
    ]
    pasts = Pasts(sources.log)
    for case in judged:
        before = TODAY.filter(pl.col("timestamp") < case.time, user_id=case.user_id)
        assert pasts.before(case.user_id, None, case.time).ids == before["item_id"].to_list()


def test_the_cut_moves_back_if_a_few_busy_users_fill_the_newest_cases(monkeypatch):
    monkeypatch.setattr("nextrank.training.gate.evaluations.MOST_CASES", 100)
    users = [f"u{at % 47}" for at in range(4900)] + ["u1", "u2"] * 50
    events = pl.DataFrame({"user_id": users}).with_columns(
        item_id=pl.int_range(5000) % 37, timestamp=MIDNIGHT + 60 * pl.int_range(5000)
    )
    sources = read_sources(events, None, (), ReadOptions(), print)
    trial = recent_trial(sources, TrainOptions(), MIDNIGHT)
    assert trial.cut == MIDNIGHT + 60 * 4499  # before the newer half of the newest fifth
    assert [len(evaluation.cases) for evaluation in trial.evaluations] == [100]


def test_a_users_cases_are_one_cluster():
    gains = np.random.default_rng(0).random(40)
    cases = [Case(f"u{user}", 0, None, [], []) for user in np.repeat(range(40), 5)]
    lead = difference(np.repeat(gains, 5), np.zeros(200), cases)
    assert (lead.low, lead.high) == pytest.approx(
        ttest_1samp(gains, 0).confidence_interval(CONFIDENCE)
    )


def test_clicks_that_only_follow_position_favour_no_order():
    shown = list("abcdefghij")

    def expected(order):
        clicks = [Case(None, 0, None, shown, [item], shown) for item in shown]
        return sum(ndcg(order, case) / np.log2(place + 2) for place, case in enumerate(clicks))

    assert expected(shown) == pytest.approx(expected(["unseen", *reversed(shown)]))
