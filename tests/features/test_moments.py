"""A feature knows only what came before its moment, and is the same in training and live."""

import numpy as np
import polars as pl
import pytest

from nextrank.bundle import Bundle
from nextrank.bundle.writing import new_bundle
from nextrank.data.amounts import with_catalog_prices
from nextrank.data.events import read_events
from nextrank.features.layout import LONGEST_HISTORY
from nextrank.schema.activity import DAY, HALF_LIVES, RESUMED_AFTER, Counter
from nextrank.schema.items import ItemData
from nextrank.schema.sources import Sources
from nextrank.training.fit.fusion import conditions
from nextrank.training.write.refresh import refresh
from tests.support import market
from tests.support.answers import ids, scores
from tests.support.server import serve
from tests.support.shop import rerank

EVENTS, CASES = market.history(visits=400)
MOMENT = CASES[300]["time"]
OPTIONS = {"attributes": ["brand", "price"], "target_types": ["purchase"]}


def training_features(folder, spy, events):
    """Of every version of every case up to the moment, by time."""
    spy.clear()
    market.train_on(folder, events, CASES[100:], epochs={"sasrec": 1, "fusion": 1}, **OPTIONS)
    of_cases = [each[1:] for each in spy if each[0].layout.reads_order]
    return [(lineup.now, features) for lineup, features in of_cases if lineup.now <= MOMENT]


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
    """The saved bundle has the networks that made training's lists, and ends where those begin."""
    monkeypatch.setattr(conditions, "FEEDS", {"live": 1.0, "none": 0.0})
    for name in ("WITHOUT_TIMES", "WITHOUT_INLINE", "WITHOUT_HISTORY", "WITHOUT_AMOUNTS"):
        monkeypatch.setattr(conditions, name, 0)
    cases, cut = CASES[150:], CASES[150]["time"]
    # After a single epoch SASRec does not go on to the validation events.
    whole, _ = market.train_on(tmp_path, EVENTS, cases, **OPTIONS)
    of_cases = next(model for model, _, _ in spy if model.layout.reads_order)
    trained = {lineup.now: features for model, lineup, features in spy if model is of_cases}

    columns = ["user_id", "item_id", "timestamp", "event_type"]
    earlier = pl.DataFrame([event for event in EVENTS if event[2] < cut], columns, orient="row")
    old = Bundle(whole)
    items = {
        key: ItemData(old.items.text(row), old.items.attributes(row))
        for row, key in enumerate(old.items.ids)
    }
    log = with_catalog_prices(read_events(earlier), items)
    with new_bundle(tmp_path / "early") as bundle:
        bundle.finish(refresh(old, Sources(log, items), bundle, "cpu"))
    settings = {
        "bundle": tmp_path / "early",
        "state": str(tmp_path / "state"),
        "enabled_backends": ["fusion"],
    }
    with serve(**settings) as client:
        for number, case in enumerate(cases[:60], 150):
            fields = {name: case[name] for name in ("user_id", "time", "context")}
            rerank(client, None, case["retrieved"], **fields)
            served, _, features = spy[-1]
            learned = features[[served.row[name] for name in of_cases.signals.names]]
            np.testing.assert_allclose(learned, trained[case["time"]], atol=1e-5)
            names = "user_id", "item_id", "time", "type"
            new = [dict(zip(names, e, strict=True)) for e in EVENTS[2 * number : 2 * number + 2]]
            assert client.post("/events", json={"events": new[::-1]}).json()["accepted"] == 2


@pytest.fixture
def live(market_bundle, tmp_path):
    """A service with state, and the time of its bundle's last event."""
    backends = ["fusion", "trending"]
    with serve(
        bundle=market_bundle, state=str(tmp_path / "state"), enabled_backends=backends
    ) as client:
        yield client, Bundle(market_bundle).manifest.learned_until


def click(client, item_id, times):
    events = [{"user_id": "other", "item_id": item_id, "time": time} for time in times]
    assert client.post("/events", json={"events": events}).status_code == 200


def test_a_past_time_sees_no_later_event_or_ranking(live):
    client, end = live
    asked = {"user_id": "u1", "time": end + 60, "record": False}

    def answers():
        lists = [
            rerank(client, None, list(market.ITEMS), backend=name, **asked)
            for name in ("fusion", "trending")
        ]
        return list(
            map(scores, [*lists, client.post("/recommend", json=asked | {"retrieve": 10}).json()])
        )

    before = answers()
    rerank(client, None, ["i1", "i2"], user_id="u2", time=end + DAY)
    assert answers() == before
    click(client, "i1", [end + DAY + second for second in range(200)])
    assert answers() == before


@pytest.mark.parametrize("days", [7, 900])
def test_one_click_after_a_pause_leaves_the_other_items_as_they_were(live, days):
    client, end = live
    now, others = end + days * DAY, list(market.ITEMS)[1:]

    def orders():
        asked = {"time": now + 60, "record": False}
        return [ids(rerank(client, None, others, user_id=f"u{n}", **asked)) for n in range(20)]

    before = orders()
    click(client, "i0", [now])
    assert orders() == before


def test_a_pause_ends_once_events_flow_in_whatever_order():
    rng = np.random.default_rng(0)
    for resumed in range(1, 2 * RESUMED_AFTER):
        times = market.START + np.append(np.arange(50.0), 7 * DAY + np.arange(resumed))
        counter = Counter(np.array(HALF_LIVES))
        for part in np.array_split(rng.permutation(times), 5):
            counter.add(np.zeros(len(part), np.int64), part)
        assert counter.clock == (times[-1] if resumed >= RESUMED_AFTER else times[49])


def test_a_stored_history_is_read_no_further_back_than_in_training(live, spy):
    client, end = live
    for start in (0, 6000):
        click(client, "i1", [end + start + second for second in range(6000)])
    rerank(client, None, ["i1", "i2"], user_id="other", time=end + DAY)
    assert len(spy[-1][1].history.rows) == LONGEST_HISTORY
