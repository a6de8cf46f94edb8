"""The ranking log and `nextrank export`, and the erasure of a user from both."""

import asyncio
import json
import random
import tarfile
from pathlib import Path
from time import time as now

import numpy as np
import pytest
from typer.testing import CliRunner

from nextrank.bundle.users import Users, write_users
from nextrank.cli import app
from nextrank.data.sources import read_sources
from nextrank.errors import ConfigError, DataError
from nextrank.live.records import whole_microseconds
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemData, ItemText
from tests.live.workers import T0, bundle_of, worker
from tests.support.server import serve, wait_until

LEARNED = [("ann", "tent", T0, "view"), ("erased-user", "stove", T0, "buy")]


def export(state, out, *flags):
    arguments = ["export", "--state", state, "--out", out, *flags]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return {
        path.stem: list(map(json.loads, path.read_text().splitlines()))
        for path in out.glob("*.jsonl")
    }


def test_targets_are_joined_by_id_or_else_by_the_latest_showing(tmp_path):
    with worker(state := str(tmp_path / "state")) as one:
        one.rank("first", "ann", T0, ["tent", "stove", "ink"])
        one.rank("second", "ann", T0 + 60, ["tent", "pen"])
        one.rank("unseen", "ann", T0 + 61, ["tent"], shadow_of="second")
        one.rank("guest", None, T0 + 60, ["ink"])
        one.post(
            ("ann", "tent", T0 + 70, "buy"),
            ("ann", "stove", T0 + 70, "view"),
            ("ann", "ink", T0 + 1801, "buy"),  # too late
            ("bo", "pen", T0 + 70, "buy"),  # another user
            ("ann", "pen", T0 + 9000, "buy", "first"),
            ("cy", "ink", T0 + 59, "buy", "guest"),  # by a slow clock
        )
    files = export(state, tmp_path / "out")
    assert [(case.get("user_id"), case["time"], case["targets"]) for case in files["cases"]] == [
        ("ann", T0, ["stove", "pen"]),
        ("ann", T0 + 60, ["tent"]),
        (None, T0 + 59, ["ink"]),
    ]
    assert [row["shadow_of"] for row in files["rankings"]] == [None, None, "second", None]
    files = export(state, tmp_path / "out", "--target-types", "buy", "--window-minutes", "31")
    assert files["cases"][0]["targets"] == ["ink", "pen"]
    assert files["rankings"][0]["targets"] == ["stove", "ink", "pen"]


def test_a_case_keeps_what_was_sent(tmp_path):
    retrieved = Entries(["a", "b"], {1: ItemText("Bee")}, {1: {"score": 0.5, "tags": ("x",)}})
    history = Entries(["h", "i"], times=np.array([np.nan, T0 - 1]), types=["view", None])
    with worker(state := str(tmp_path / "state")) as one:
        one.rank("r", "ann", T0, ["b"], retrieved=retrieved, history=history, context={"on": "tv"})
    [case] = export(state, tmp_path / "out")["cases"]
    text = {"title": "Bee", "main_category": "", "categories": [], "description": ""}
    assert case == {
        "user_id": "ann",
        "time": T0,
        "context": {"on": "tv"},
        "history": [
            {"id": "h", "time": None, "type": "view"},
            {"id": "i", "time": T0 - 1, "type": None},
        ],
        "retrieved": ["a", {"id": "b", "score": 0.5, "tags": ["x"], **text}],
        "shown": ["b"],
        "targets": [],
        "retriever": "caller",
        "logged": True,
    }


def test_a_case_says_what_was_asked_and_what_was_known(market_bundle, tmp_path):
    state, scenarios = str(tmp_path / "state"), {"page": {}}
    rules = {"exclude": ["i3"], "pin": [{"id": "i2", "position": 1}]}
    with serve(bundle=market_bundle, state=state, scenarios=scenarios) as client:
        client.post("/items", json={"items": [{"id": "i1", "price": 1}]})
        asked = {"user_id": "u1", "rules": rules, "top_n": 2, "scenario": "page"}
        client.post("/rerank", json=asked | {"candidates": ["i1", "i3", "i1", "i2", "new"]})
        client.post("/recommend", json=asked | {"item_id": "i9"})
        client.post("/items", json={"items": [{"id": "i1", "price": 2}]})
    reranked, similar = export(state, tmp_path / "out")["cases"]
    assert reranked["retrieved"] == ["i1", "i2", "new"]
    assert reranked["attributes"] == {"brand": ["bolt", "core", None], "price": [1, 19, None]}
    fields = ("retriever", "item_id", "scenario", "pinned")
    assert list(map(reranked.get, fields)) == ["caller", None, "page", ["i2"]]
    assert list(map(similar.get, fields)) == ["nextrank", "i9", "page", ["i2"]]


def test_a_released_states_rankings_do_not_pass_for_the_users_lists(tmp_path):
    with tarfile.open(Path(__file__).with_name("state_v1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    [state] = tmp_path.rglob("state.sqlite3")
    assert {case["retriever"] for case in export(state.parent, tmp_path / "out")["cases"]} == {
        "unknown"
    }


def test_it_clears_up_after_a_killed_export(tmp_path):
    with worker(state := str(tmp_path / "state")):
        (abandoned := tmp_path / "out" / ".export.abcd1234").mkdir(parents=True)
        (abandoned / "events.jsonl").write_text("a user's events")
    export(state, tmp_path / "out")
    assert not list((tmp_path / "out").glob(".*"))


def test_with_a_bundle_it_holds_every_event_and_item_once(state, tmp_path):
    bundle = bundle_of(tmp_path / "b", LEARNED)
    with worker(state, bundle) as one:
        one.post((*LEARNED[0], "r"), ("bo", "new", T0 + 0.000001), ("bo", "new", 4e9))
        one.post_items([("tent", ItemData(attributes={"price": 9})), ("new", ItemData())])
        asyncio.run(one.live.edit_items((), ["ink"]))
    files = export(state, tmp_path / "out", "--bundle", bundle)
    assert [tuple(event.values()) for event in files["events"]] == [
        (*LEARNED[0], "r"),
        ("bo", "new", T0 + 0.000001, None, None),
        (*LEARNED[1], None),
    ]
    items = {item["item_id"]: item for item in files["items"]}
    assert list(items) == ["tent", "stove", "pen", "new"]
    assert (items["tent"]["title"], items["tent"]["price"]) == ("camping tent", 9)


def test_it_says_that_held_out_events_are_missing(tmp_path):
    bundle = bundle_of(tmp_path / "b", LEARNED, holdout="last")
    with worker(state := str(tmp_path / "state")):
        flags = [f"--state={state}", f"--bundle={bundle}", f"--out={tmp_path / 'out'}"]
    assert "lacks the events that it held out" in CliRunner().invoke(app, ["export", *flags]).output


def test_it_overwrites_no_file_of_the_users(tmp_path):
    with pytest.raises(ConfigError, match="holds no live state"):
        export(tmp_path / "state", tmp_path)
    with worker(state := str(tmp_path / "state")):
        (tmp_path / "events.jsonl").write_text("mine")
    with pytest.raises(DataError, match="not from an earlier export"):
        export(state, tmp_path)
    assert (tmp_path / "events.jsonl").read_text() == "mine"


def test_an_erased_user_is_gone_from_everywhere(state, tmp_path):
    bundle, user = bundle_of(tmp_path / "b", LEARNED), "erased-user"
    with worker(state, bundle) as one, worker(state, bundle) as other:
        one.post((user, "pen", T0 + 1), ("ann", "pen", T0 + 1))
        one.rank("stored", user, T0 + 2, ["ink"])
        wait_until(lambda: one.held(user)["rankings"])
        assert len(one.history(user)) == len(other.history(user)) == 2
        other.rank("in flight", user, T0 + 3, ["ink"])
        one.erase(user)
        assert one.history(user) == []
        wait_until(lambda: other.history(user) == [])
    if "://" not in state:
        assert not any(user.encode() in file.read_bytes() for file in Path(state).iterdir())
    files = export(state, tmp_path / "out", "--bundle", bundle)
    assert user not in json.dumps(files)
    assert len(files["events"]) == 2
    with worker(state, bundle) as restarted:
        assert restarted.history(user) == []
        assert list(restarted.live.user_ids()) == ["ann"]
        assert restarted.counts()["pen"] == 1
        assert restarted.post((user, "pen", T0 + 9), (user, "ink", later := round(now()) + 1)) == 1
        assert [item for item, *_ in restarted.history(user, later + 1)] == ["ink"]


def test_training_reads_it_as_it_was_posted(tmp_path):
    rng, out = random.Random(0), tmp_path / "out"
    users, items = ["007", "7", 'ü,"x', "12.0"], ["tent", "1e5", "=A1", "0042"]
    events = {
        (rng.choice(users), rng.choice(items), whole_microseconds(T0 * rng.uniform(1, 1.3)), kind)
        for kind in ["Buy", "add to cart", None] * 100
    }
    item = ItemData(ItemText("Tent", "Out", ("a", "b c"), "Dry."), {"price": 9.5, "tags": ("x",)})
    with worker(state := str(tmp_path / "state")) as one:
        one.post(*events)
        one.post_items([("tent", item), ("0042", ItemData(attributes={"in_stock": True}))])
        _, clicked, time, _ = first = min(events, key=lambda event: event[2])
        one.rank("r", first[0], time - 1, items, context={"device": "tv"})
        one.rank("guest", None, time, ["tent"], history=Entries(["=A1"]))
    export(state, out)
    read = read_sources(*(out / f"{name}.jsonl" for name in ("events", "items", "cases")))
    write_users(tmp_path / "users", read.log)
    user_ids, item_ids, times, types = zip(*events, strict=True)
    assert Users(tmp_path / "users").holds(user_ids, item_ids, np.array(times), types).all()
    assert len(read.log.times) == len(events)
    assert read.items["tent"].text == item.text
    assert item.attributes.items() <= read.items["tent"].attributes.items()
    assert read.items["0042"].attributes["in_stock"] is True
    assert [(case.user_id, case.shown, case.targets) for case in read.cases] == [
        (first[0], items, [clicked]),
        (None, ["tent"], []),
    ]
