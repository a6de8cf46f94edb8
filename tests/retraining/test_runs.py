"""`retrain`, from what a real service has stored."""

import gzip
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

import nextrank
from nextrank.bundle import Bundle
from nextrank.cli import app
from nextrank.errors import ConfigError, DataError, GateError
from nextrank.training.gate import verdict
from nextrank.training.retraining.records import read_runs
from tests.retraining.days import (
    CASES,
    EVENTS,
    LATER,
    NOW,
    PAST,
    contents,
    post,
    retrain,
    send,
    serve_pages,
    service,
)
from tests.support import market
from tests.support.answers import ids

RELEASE = Path(__file__).parents[1] / "release"


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def attributes(bundle, item_id):
    stored = Bundle(bundle).items
    return stored.attributes(list(stored.ids).index(item_id))


@pytest.mark.usefixtures("lenient_gate")
@pytest.mark.slow
def test_a_night_keeps_the_settings_and_judges_each_kind_of_request(bundle, state):
    before = Bundle(bundle).manifest
    with service(bundle, state) as client:
        serve_pages(client, LATER)
    run, said = retrain(bundle, state)
    after = Bundle(bundle).manifest

    assert run["outcome"] == "passed", said
    judged = {
        (evaluation["kind"], evaluation["judged_on"]) for evaluation in run["gate"]["evaluations"]
    }
    assert {(kind, "later events") for kind in ("recommend", "similar")} <= judged
    assert ("recommend", "logged clicks") in judged
    for name in ("attributes", "target_types", "seed", "epochs", "encoder"):
        assert after.settings[name] == before.settings[name]
    assert not after.fusion["reads_order"]
    # The events that the first training held out are back, and no live one is missing.
    assert after.data.events == run["counts"]["events"] == len(set(EVENTS))
    assert before.learned_until < after.network_until < after.learned_until == EVENTS[-1][2]
    assert (bundle / "RELOAD").exists()
    with service(bundle, state) as client:
        [shown] = client.get("/retrains").json()["retrains"]
        assert (shown["outcome"], shown["bundle"]) == ("passed", Bundle(bundle).version)


def test_a_small_shop_keeps_its_network_and_gets_its_new_items(bundle, state, monkeypatch):
    monkeypatch.setattr(verdict, "LEAST_OVERLAP", 1.01)  # any new network has changed much
    network = Bundle(bundle).arrays("fusion")["hidden.weight"].copy()
    with service(bundle, state) as client:
        post(client, "/items", items=[{"id": "new", "title": "thing new", "price": 7}])
        send(client, [(f"u{user}", "new", NOW + user, "purchase") for user in range(9)])
    run, said = retrain(bundle, state, attributes="price")

    assert run["outcome"] == "kept"
    assert "kept the old network" in said
    assert "too little evidence" in said
    kept = Bundle(bundle)
    assert (kept.arrays("fusion")["hidden.weight"] == network).all()
    assert kept.manifest.settings["attributes"] == ["price"]  # for the next run to try again
    with service(bundle, None) as client:
        answer = post(client, "/rerank", history=["i1"], candidates=["new"], backend="fusion")
        assert answer["warnings"] == []
        assert "new" in ids(post(client, "/recommend", user_id="u1", top_n=20, time=NOW + 60))


@pytest.mark.parametrize("how", ["retrain", "three commands"])
@pytest.mark.slow
def test_whatever_the_service_accepted_is_read_as_it_was_stored(bundle, state, tmp_path, how):
    odd = [" pad ", "pad", "null", "7.0", "7", '["x"]', "N/A"]
    with service(bundle, state) as client:
        post(client, "/items", items=[{"id": " pad ", "Title": "Pad", "name": "x", "ID": 1}])
        send(client, [(name, name, NOW + 9, f"type {name}") for name in odd])
        for number, fields in enumerate(
            [
                {"candidates": ["", "i1"]},
                {"candidates": ["i1", "i2"], "history": [""]},
                {"candidates": [{"id": "i1", "once": 1}, "i2"], "context": {"once": 10**30}},
                {"candidates": ["i1", "nowhere"], "time": -5e10},
            ]
        ):
            answer = post(client, "/rerank", **{"user_id": "u1", "time": NOW} | fields)
            event = {"user_id": "u1", "item_id": "i1", "time": NOW + number}
            post(client, "/events", events=[event | {"ranking_id": answer["ranking_id"]}])
    if how == "retrain":
        said = retrain(bundle, state)[1]
    else:
        command("export", "--state", state, "--bundle", bundle, "--out", out := tmp_path / "export")
        files = [f"--{kind}={out}/{kind}.jsonl" for kind in ("events", "items", "cases")]
        said = command("train", *files, "--holdout", "none", "--gate", "--out", bundle)

    assert "2 times, a logged ranking cannot be used" in said
    new = Bundle(bundle)
    assert attributes(bundle, "pad") == {"Title": "Pad", "name": "x", "ID": 1}
    assert new.manifest.fusion["attributes"]["numbers"] == ["price"]
    assert not new.manifest.fusion["reads_order"]
    assert "nowhere" not in new.items.ids
    with service(bundle, state) as client:
        for name in ("pad", "7.0", "7", '["x"]'):
            assert new.users.history(name).ids == [name]
        assert {" pad ", "null", "N/A"}.isdisjoint(new.users.ids())
        assert len(client.get("/users/%20pad%20").json()["history"]) == 1
        client.delete("/users/%20pad%20")
        assert client.get("/users/pad").json()["history"] == []


@pytest.mark.slow
def test_the_served_catalog_reaches_training_and_batch(bundle, state, tmp_path):
    feed = tmp_path / "feed.csv"
    feed.write_text("sku,label,price,in_stock\ni1,thing i1,99,false\nfresh,thing fresh,3,true\n")
    with service(bundle, state, catalog=feed, catalog_columns={"title_column": "label"}) as client:
        post(client, "/recommend", user_id="u1", time=NOW)
        client.delete("/items/i2")
    rules = '--rules={"filter": {"in_stock": true}}'
    command(
        "batch",
        "--bundle",
        bundle,
        "--state",
        state,
        rules,
        "--workers=1",
        "--out",
        tmp_path / "mail.csv",
    )
    assert "fresh" in (tmp_path / "mail.csv").read_text()

    retrain(bundle, state, gate=False)
    assert attributes(bundle, "i1") == {"brand": "bolt", "price": 99, "in_stock": False}
    assert attributes(bundle, "fresh")["price"] == 3
    assert attributes(bundle, "i2") == market.ITEMS["i2"]  # histories still hold the deleted item
    [former] = Bundle(bundle).attribute_history()
    assert former.by_item == {"i1": {"price": market.ITEMS["i1"]["price"]}}

    feed.unlink()
    said = command("export", "--state", state, "--out", tmp_path / "export")
    assert "not on this machine" in said


@pytest.mark.slow
def test_own_cases_stay_with_the_bundle_until_their_user_is_erased(tmp_path, state):
    bundle, _ = market.train_on(tmp_path, PAST, CASES[800:1200])
    (tmp_path / "cases.jsonl").unlink()
    with service(bundle, state) as client:
        client.delete("/users/u1")
    run, said = retrain(bundle, state, gate=False)
    assert run["outcome"] == "ungated"
    assert "cases of your retriever's lists" in said
    layout = Bundle(bundle).manifest.fusion
    assert (layout["reads_order"], list(layout["context"]["labels"])) == (True, ["device"])
    with gzip.open(bundle / "users" / "cases.jsonl.gz") as lines:
        kept = list(map(json.loads, lines))
    assert kept == [case for case in CASES[800:1200] if case["user_id"] != "u1"]


def test_a_refused_or_failed_run_leaves_the_bundle_and_a_record(bundle, state):
    before = contents(bundle)
    with pytest.raises(ConfigError, match="holds no live state"):
        retrain(bundle, state)
    with service(bundle, state) as client:
        send(client, LATER)
        post(client, "/items", items=[{"id": key, "title": "oops"} for key in market.ITEMS])
    with pytest.raises(GateError, match="lost the title") as refusal:
        retrain(bundle, state)
    assert contents(bundle) == before
    failed, refused = read_runs(bundle)
    assert (failed.outcome, refused.outcome) == ("failed", "refused")
    assert "holds no live state" in failed.error
    assert refused.gate == refusal.value.verdict
    assert sorted(os.listdir(bundle.parent)) == ["shop", "shop.retrains.json", "state"]


def test_it_says_what_it_needs(bundle, state):
    with pytest.raises(ConfigError, match="--bundle and --state"):
        nextrank.retrain(bundle=bundle)
    shutil.rmtree(bundle / "users")
    with pytest.raises(DataError, match="has no users/"):
        retrain(bundle, state)


def test_a_released_bundle_is_retrained_without_its_files(tmp_path, state):
    with tarfile.open(RELEASE / "bundle_v2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    [bundle] = (manifest.parent for manifest in tmp_path.rglob("manifest.json"))
    before = Bundle(bundle).manifest
    with service(bundle, state) as client:
        send(client, [("u1", "new", before.learned_until + 9, "purchase")])
    run, said = retrain(bundle, state)
    after = Bundle(bundle)
    # That release did not keep its cases, so no new network can know what they taught.
    assert (run["outcome"], "Give --cases" in said) == ("kept", True)
    assert after.manifest.fusion["features"] == before.fusion["features"]
    assert after.users.history("u1").ids[-1] == "new"
    with service(bundle, state) as client:
        assert post(client, "/recommend", user_id="u1")["backend"] == "fusion"


@pytest.mark.usefixtures("lenient_gate")
@pytest.mark.slow
def test_a_log_without_times_is_judged_on_its_live_events(tmp_path, state):
    bundle, _ = market.train_on(tmp_path, PAST, time_column="none", holdout="none")
    with service(bundle, state) as client:
        send(client, LATER)
    run, _ = retrain(bundle, state)
    assert [evaluation["judged_on"] for evaluation in run["gate"]["evaluations"]] == [
        "later events"
    ]
    assert Bundle(bundle).manifest.learned_until == EVENTS[-1][2]
