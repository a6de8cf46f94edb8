"""A feature knows only what came before its moment, and is the same in training and live."""

import numpy as np
import pytest

from nextrank.models.fusion import conditions
from tests.support import market
from tests.support.server import serve
from tests.support.shop import rerank

EVENTS, CASES = market.history(visits=400)
MOMENT = CASES[300]["time"]
OPTIONS = {"attributes": ["brand", "price"], "target_types": ["purchase"]}


def training_features(folder, spy, events):
    """Of every version of every list up to the moment, by time."""
    spy.clear()
    market.train_on(folder, events, CASES[150:], epochs={"sasrec": 1, "fusion": 1}, **OPTIONS)
    return [(lineup.now, features) for _, lineup, features in spy if lineup.now <= MOMENT]


@pytest.mark.parametrize("change", ["delete", "other items", "other users"])
def test_events_from_a_moment_on_change_no_feature_up_to_it(tmp_path, spy, change):
    at_the_moment = (CASES[300]["user_id"], CASES[300]["targets"][0], MOMENT, "purchase")
    # Every item has an early event, so that both runs number the items alike.
    past = [("first", name, market.START - 1, "view") for name in market.ITEMS]
    past += [event for event in EVENTS if event[2] < MOMENT]
    future = [at_the_moment, *(event for event in EVENTS if event[2] >= MOMENT)]
    changed = {
        "delete": future[1::3],
        "other items": [(user, "i3", time, kind) for user, _, time, kind in future],
        "other users": [("u1", item, time + 1, "purchase") for _, item, time, _ in future],
    }[change]
    first = training_features(tmp_path / "first", spy, past + future)
    second = training_features(tmp_path / "second", spy, past + changed)
    assert MOMENT in {time for time, _ in first}
    np.testing.assert_equal(first, second)


def test_a_log_replayed_through_the_service_gives_trainings_features(tmp_path, spy, monkeypatch):
    """The bundle ends where the longer training's cases begin, so their tables are the same."""
    monkeypatch.setattr(conditions, "FEEDS", {"live": 1.0, "none": 0.0})
    for name in ("WITHOUT_TIMES", "WITHOUT_INLINE", "WITHOUT_HISTORY"):
        monkeypatch.setattr(conditions, name, 0)
    cases, cut = CASES[300:], CASES[300]["time"]
    market.train_on(tmp_path / "whole", EVENTS, cases, **OPTIONS)
    trial = spy[0][0]
    trained = {lineup.now: features for model, lineup, features in spy if model is trial}

    earlier = [event for event in EVENTS if event[2] < cut]
    long_ago = {"user_id": "u1", "time": market.START, "retrieved": ["x", "y"], "targets": ["x"]}
    bundle, _ = market.train_on(tmp_path / "early", earlier, [long_ago], **OPTIONS)
    settings = {"bundle": bundle, "state": str(tmp_path / "state"), "enabled_backends": ["fusion"]}
    monkeypatch.setattr("nextrank.backends.fusion.FusionModel", lambda *arrays: trial)
    monkeypatch.setattr("nextrank.backends.fusion.Layout.model_validate", lambda _: trial.layout)
    with serve(**settings) as client:
        for number, case in enumerate(cases[:60], 300):
            fields = {name: case[name] for name in ("user_id", "time", "context")}
            rerank(client, None, case["retrieved"], **fields)
            np.testing.assert_allclose(spy[-1][2], trained[case["time"]], atol=1e-5)
            names = "user_id", "item_id", "time", "type"
            new = [dict(zip(names, e, strict=True)) for e in EVENTS[2 * number : 2 * number + 2]]
            assert client.post("/events", json={"events": new[::-1]}).json()["accepted"] == 2
