"""Counters that start from a checkpoint, beside ones that read the whole journal."""

import random
from contextlib import closing

import numpy as np
import pytest
from orjson import dumps

from nextrank.backends.resources import Resources
from nextrank.bundle import Bundle
from nextrank.live import checkpoints, counters
from nextrank.live.counters import LiveTally
from nextrank.live.records import event_record
from nextrank.live.stores import open_store
from nextrank.live.stores.base import Log
from nextrank.schema.activity import COUNTERS, DAY, Activity
from nextrank.schema.writes import Event
from tests.live.test_routes import unpack_state
from tests.live.workers import T0, TITLES, bundle_of, worker
from tests.support.server import wait_until

IDS = [*TITLES, *(f"new{n}" for n in range(6))]


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_BYTES", 1000)
    monkeypatch.setattr("nextrank.live.recounter.LONGEST_REST_S", 0)
    monkeypatch.setattr(checkpoints, "PIECE_BYTES", 700)
    learned = [("ann", "tent", T0, "buy")]
    return bundle_of(tmp_path / "b", learned, shown=[(T0, ["ink"])], target_types=["buy"])


def tables(activity, names=COUNTERS):
    rows = np.array([10**6 if (row := activity.row(key)) < 0 else row for key in IDS])
    found = [getattr(activity, name) for name in names]
    return np.concatenate([[*each.rows_at(rows).ravel(), each.until, each.clock] for each in found])


def saved(state, each):
    with closing(open_store(state)) as store:
        return checkpoints.load(store, each.served[0])[1]


def test_they_count_as_the_whole_journal_does(state, bundle, monkeypatch):
    rng = random.Random(0)
    with worker(state, bundle) as one, worker(state, bundle) as other:
        for step in range(30):
            taker, at = rng.choice([one, other]), T0 + rng.random() * 3 * DAY
            taker.post(
                *[(f"u{n}", rng.choice(IDS), at, rng.choice(["buy", "view"])) for n in range(9)]
            )
            taker.rank(f"r{step}", "ann", at, rng.sample(IDS, 3))
        wait_until(lambda: saved(state, one).owner)
        one.post(("ann", "pen", T0 + 5))
        wait_until(lambda: len(one.held("ann")["rankings"]) == 30)
        with closing(open_store(state)) as store:
            (plain := LiveTally(one.served[0])).read(store, store.status().heads)
        for each in (one, other):
            wait_until(
                lambda e=each: np.allclose(
                    tables(e.served[0].activity), tables(plain.activity), 1e-12
                )
            )
    counted, add_events = [], LiveTally.add_events
    monkeypatch.setattr(LiveTally, "add_events", lambda *a: counted.extend(a[1]) or add_events(*a))
    with worker(state, bundle) as restarted:
        assert np.allclose(tables(restarted.served[0].activity), tables(plain.activity), 1e-12)
        assert restarted.live.last_event_time == plain.last_event_time
        assert len(counted) < 100


def test_a_new_bundles_first_one_spares_its_workers_the_journal(state, bundle, monkeypatch):
    with worker(state) as one:
        one.post(("ann", "tent", T0, "buy"), *[("bo", "pen", T0 + n) for n in range(100)])
    checkpoints.save_first(state, Bundle(bundle))
    monkeypatch.delattr(LiveTally, "add_events")
    with worker(state, bundle) as started:
        assert started.counts() == {"tent": 1, "pen": 100}


def test_one_with_a_missing_piece_gives_way_to_the_journal(state, bundle):
    with worker(state, bundle) as one:
        one.post(*[("bo", "pen", T0 + n) for n in range(100)])
        wait_until(lambda: saved(state, one).owner)
    with closing(open_store(state)) as store:
        store.write([], [(Log.CHECKPOINTS, bytes.fromhex(saved(state, one).owner))])
    with worker(state, bundle) as restarted:
        assert restarted.counts() == {"tent": 1, "pen": 100}
        assert saved(state, restarted).owner


def test_a_future_event_waits_in_one_unless_its_user_is_erased(tmp_path, bundle, monkeypatch):
    with worker(state := str(tmp_path / "state"), bundle) as one:
        one.post(
            ("bo", "ink", 4e9), ("gone", "stove", 4e9), *[("bo", "pen", T0 + n) for n in range(99)]
        )
        wait_until(lambda: saved(state, one).owner)
        one.erase("gone")
    monkeypatch.setattr(counters, "now", lambda: 4e9)
    with worker(state, bundle) as restarted:
        assert restarted.counts() == {"tent": 1, "pen": 99, "ink": 1}


def test_an_erasure_takes_recent_events_out_of_every_workers_counts(state, bundle):
    with worker(state, bundle) as one, worker(state, bundle) as other:
        one.post(("trial", "pen", T0 + 1))
        other.rank("r", "trial", T0 + 2, ["stove"])
        wait_until(lambda: "pen" in other.counts() and "stove" in one.counts("shown"))
        one.erase("trial")
        for each in (one, other):
            wait_until(lambda e=each: (e.counts(), e.counts("shown")) == ({"tent": 1}, {"ink": 1}))


def test_quiet_ids_are_forgotten_and_unknown_ones_are_bounded(monkeypatch):
    monkeypatch.setattr("nextrank.schema.activity.UNKNOWN_IDS", 3)
    activity = Activity({}, ["trained"], ())
    for day in range(40):
        activity.add_events([f"day{day}", "trained"], np.full(2, T0 + day * DAY), [None] * 2)
    activity.add_shown(["shown", "listed"], T0 + 40 * DAY)
    kept = activity.without_quiet_ids({"day2", "day20", "listed"})
    assert kept.live_counts()[0] == ["day2", "day20", "day37", "day38", "day39", "listed"]
    monkeypatch.undo()
    assert activity.without_quiet_ids(()).live_counts()[0][0] == "day10"
    for key, counter in (("trained", "events"), ("day38", "events"), ("listed", "shown")):
        before, after = (getattr(each, counter).table[each.row(key)] for each in (activity, kept))
        assert before.tolist() == after.tolist()


def test_a_workers_counters_stay_bounded_over_ranked_ids(tmp_path, bundle, monkeypatch):
    for module in ("schema.activity", "live.counters", "live.recounter"):
        monkeypatch.setattr(f"nextrank.{module}.UNKNOWN_IDS", 50)
    with worker(str(tmp_path / "state"), bundle) as one:
        for n in range(10):
            one.rank(f"r{n}", None, T0 + n + 1, [f"{n}-{at}" for at in range(100)])
        wait_until(lambda: one.served[0].activity.added_count == 50)
        assert one.served[0].activity.row("9-0") >= 0
        one.live._journal._recounter.stopping.set()
        for n in range(10, 20):
            one.rank(f"r{n}", None, T0 + n + 1, ["pen", *(f"{n}-{at}" for at in range(10))])
        assert one.served[0].activity.added_count == 100
        assert one.counts("shown")["pen"] == 10


def test_fields_that_a_later_release_adds_to_an_event_are_passed_over(state, bundle):
    more, plain = {"channel": "app"}, event_record(Event("bo", "pen", T0 + 1))
    key, body = dumps(["pen", T0 + 1, None, more]), dumps(["bo", "pen", T0 + 1, None, None, more])
    with closing(open_store(state)) as store:
        store.write([plain._replace(key=key, body=body), event_record(Event("bo", "ink", T0 + 2))])
    with worker(state, bundle) as one:
        assert one.counts() == {"tent": 1, "pen": 1, "ink": 1}
        assert len(one.history("bo")) == len(one.held("bo")["history"]) == 2


def test_a_stored_checkpoint_counts_as_its_journal_does(state, tmp_path, request):
    unpack_state(2, state, tmp_path, request)
    with closing(open_store(state, create=False)) as store:
        stored, _ = checkpoints.load(store, Resources())
        (plain := LiveTally(Resources())).read(store, store.status().heads)
    assert (stored.positions, stored.last_event_time) == (plain.positions, T0 + 9)
    assert np.allclose(*(tables(each.activity, COUNTERS[:3]) for each in (stored, plain)), 1e-12)
    assert stored.activity.row("ink") >= 0
