"""Counters, histories and items, as every worker keeps them from the journal."""

import asyncio
import random
import shutil
import time
from collections import Counter

from nextrank.live import counters
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemData, ItemText
from tests.live.test_routes import post, unpack_state
from tests.live.workers import T0, TITLES, bundle_of, worker
from tests.support.server import serve, wait_until

LEARNED = [("ann", "tent", T0, "view"), ("ann", "stove", T0 + 20, "buy"), ("bo", "ink", T0, "buy")]
IN_2099 = 4_071_000_000.0


def test_every_event_counts_once_in_every_worker_and_bundle(state, tmp_path):
    rng = random.Random(0)

    def event():
        user, item = f"u{rng.randrange(4)}", rng.choice(list(TITLES))
        return user, item, T0 + rng.randrange(12) / 4, rng.choice(["view", "buy", None])

    old, new = ({event() for _ in range(count)} for count in (60, 90))
    bundles = bundle_of(tmp_path / "old", old), bundle_of(tmp_path / "new", new)
    posted = set()

    def agrees(each):
        for at, learned in enumerate((old, new)):
            if each.counts(bundle=at) != Counter(item for _, item, *_ in learned | posted):
                return False
        history = each.history("u1")
        assert [at for _, at, _ in history] == sorted(at for _, at, _ in history)
        return Counter(history) == Counter(e[1:] for e in old | posted if e[0] == "u1")

    with worker(state, *bundles) as one, worker(state, *bundles) as other:
        for _ in range(15):
            batch, taker = [event() for _ in range(8)], rng.choice([one, other])
            assert taker.post(*batch) == len(set(batch) - posted)
            posted |= set(batch)
            assert agrees(taker)
        wait_until(lambda: agrees(one) and agrees(other))
        with worker(state, *bundles) as restarted:
            assert agrees(restarted)
            assert restarted.history("u1") == one.history("u1") == other.history("u1")


def test_a_history_ends_strictly_before_its_moment(tmp_path):
    with worker(str(tmp_path), bundle_of(tmp_path / "b", LEARNED)) as one:
        one.post(("ann", "pen", T0 + 10, None), ("ann", "ink", T0 + 10, None))
        assert [item for item, *_ in one.history("ann")] == ["tent", "pen", "ink", "stove"]
        assert one.history("ann", T0 + 10) == [("tent", T0, "view")]
        assert one.history("ann", T0) == one.history("nobody") == []


def test_without_users_the_time_decides_what_was_learned(tmp_path):
    shutil.rmtree(bundle_of(tmp_path / "b", LEARNED) / "users")
    with worker(str(tmp_path), tmp_path / "b") as one:
        one.post(*LEARNED, ("cy", "new", T0 + 21, None))
        assert one.counts() == {"tent": 1, "stove": 1, "ink": 1, "new": 1}


def test_a_log_without_types_has_learned_its_events_of_any_type(tmp_path):
    with worker(str(tmp_path), bundle_of(tmp_path / "b", [("ann", "tent", T0, None)])) as one:
        one.post(("ann", "tent", T0, "buy"))
        assert (one.counts(), one.history("ann")) == ({"tent": 1}, [("tent", T0, None)])


def test_types_that_training_left_out_stay_out(tmp_path):
    bundle = bundle_of(tmp_path / "b", LEARNED, event_types=["buy", "view"], only_these_types=True)
    with worker(str(tmp_path), bundle) as one:
        one.post(("cy", "pen", T0 + 50, "wish"), ("cy", "new", T0 + 50, None))
        assert "pen" not in one.counts()
        assert one.history("cy") == [("new", T0 + 50, None)]
        one.post(("di", "pen", T0 + 50, "cancel"))
        assert ("pen" in one.counts(), one.counts("negatives")) == (False, {"pen": 1})
        assert one.history("di") == [("pen", T0 + 50, "cancel")]


def test_an_event_in_the_future_waits_for_its_time(tmp_path, monkeypatch):
    bundle = bundle_of(tmp_path / "b", [("bo", "ink", T0, None)], shown=[(T0, ["ink"])])
    with worker(str(tmp_path), bundle) as one:
        a_little_ahead = round(time.time()) + 5
        one.post(("ann", "tent", IN_2099), ("ann", "ink", T0 + 1), ("ann", "pen", a_little_ahead))
        one.rank("r", "ann", IN_2099, ["tent"])
        assert (one.counts(), one.counts("shown")) == ({"ink": 2, "pen": 1}, {"ink": 1})
        assert one.served[0].activity.events.until == one.live.last_event_time == a_little_ahead
        [ink, pen] = one.history("ann")
        assert (ink[0], pen[0]) == ("ink", "pen")
        assert pen[1] < time.time()
        monkeypatch.setattr(counters, "now", lambda: IN_2099)
        wait_until(lambda: one.counts() == {"ink": 2, "pen": 1, "tent": 1})


def test_what_was_shown_counts_once_and_a_shadow_never(state, tmp_path):
    bundle = bundle_of(tmp_path / "b", LEARNED, shown=[(T0, ["ink"])])
    with worker(state, bundle) as one, worker(state, bundle) as other:
        one.rank("learned", "ann", T0, ["ink"])
        one.rank("r", None, T0 + 1, ["tent", "ink"])
        one.rank("s", None, T0 + 1, ["pen"], shadow_of="r")
        assert one.counts("shown") == {"tent": 1, "ink": 2}
        wait_until(lambda: other.counts("shown") == {"tent": 1, "ink": 2})
        one.post(("ann", "pen", T0))  # so it has read its own rows back
        assert one.counts("shown") == {"tent": 1, "ink": 2}


def test_items_end_the_same_step_by_step_and_after_a_restart(state, tmp_path):
    rng, bundle, ids = random.Random(1), bundle_of(tmp_path / "b", LEARNED), ["tent", "new", "pen"]

    def catalog_of(each):
        catalog = each.served[0].catalog
        found = catalog.items(Entries(ids))
        return [(ids[at] in catalog, found.text(at), found.attributes(at)) for at in range(3)]

    def change(step):
        text = ItemText(**{rng.choice(["title", "description"]): rng.choice(["", f"t{step}"])})
        return ItemData(text, dict.fromkeys(rng.sample("abc", rng.randrange(3)), (f"v{step}",)))

    with worker(state, bundle) as one:
        for step in range(40):
            if rng.random() < 0.2:
                asyncio.run(one.live.edit_items((), [rng.choice(ids)]))
            else:
                one.post_items([(rng.choice(ids), change(step + at)) for at in (0, 100)])
            if step % 5 == 4:
                with worker(state, bundle) as restarted:
                    assert catalog_of(restarted) == catalog_of(one)


def test_what_is_held_on_a_user_is_their_history_and_a_ranking_has_its_end(
    state, tmp_path, monkeypatch
):
    rng, kinds = random.Random(2), ["view", "buy", None]
    events = [
        ("ann", rng.choice(list(TITLES)), T0 + n // 2, rng.choice(kinds)) for n in range(3000)
    ]
    with worker(state, bundle_of(tmp_path / "b", set(events[:100]))) as one:
        one.post(*rng.sample(events[50:], 2950))
        held = [tuple(event.values()) for event in one.held("ann")["history"]]
        assert held == one.history("ann")
        assert sorted(held, key=str) == sorted({event[1:] for event in events}, key=str)
        monkeypatch.setattr("nextrank.live.merging.MOST_EVENTS", 10)
        one.post(("ann", "pen", T0 + 9000))
        assert one.history("ann") == [*held[-9:], ("pen", T0 + 9000, None)]


def test_recommendations_do_not_depend_on_a_workers_age(state, tmp_path, request):
    unpack_state(1, state, tmp_path, request)  # its items have no listing
    rng, bundle = random.Random(3), bundle_of(tmp_path / "b", LEARNED)
    settings = {"state": state, "enabled_backends": ["passthrough"], "keep_events_days": 1e5}
    ids, titles = ["lamp", *TITLES, *"abcdef"], ["camping lamp", "ink pad", "kite", None]
    asked = [{"history": [key], "top_n": 20, "record": False} for key in ("tent", "pen", "a")]

    def answers(client):
        return [post(client, "/recommend", **body)["results"] for body in asked]

    with serve(bundle=bundle, **settings) as old:
        for step in range(30):
            if rng.random() < 0.2:
                old.delete(f"/items/{rng.choice(ids)}")
            else:
                items = [{"id": key, "title": rng.choice(titles)} for key in rng.sample(ids, 2)]
                post(old, "/items", items=items)
            if step % 10 == 9:
                with serve(bundle=bundle, **settings) as fresh:
                    wait_until(lambda fresh=fresh: answers(old) == answers(fresh))


def test_retention_goes_by_arrival_and_bounds_the_store(state):
    def stored(each):
        return each.held("ann")["stored_events"]

    with worker(state) as one:
        one.post(*[("ann", "tent", T0 + second) for second in range(100)])
    with worker(state, keep_events_mb=0.001) as one:
        wait_until(lambda: stored(one) < 100)
        assert 20 < stored(one) < 40
        assert one.history("ann")[-1][1] == T0 + 99
    with worker(state, keep_events_days=1e-9) as one:
        wait_until(lambda: stored(one) == 0)
