"""Admission, abandoned requests and the probes, with keys, metrics and logs on."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from nextrank.errors import BackendError
from tests.service.stubs import (
    Gated,
    Stub,
    as_scores,
    failing,
    hang,
    metric,
    pending,
    post,
    refusal,
    rerank,
)
from tests.support.answers import ids
from tests.support.server import serve, wait_until

KEYS = ["a-key"]


def test_a_full_backend_refuses_at_once_and_starves_no_other():
    slow = Gated(concurrency=1, queue_size=2, fallback="fast")
    stubs = {"slow": slow, "fast": Gated(is_open=True)}
    with serve(stubs, api_keys=KEYS) as client, ThreadPoolExecutor(3) as pool:
        admitted = [pool.submit(rerank, client) for _ in range(3)]
        wait_until(lambda: metric(client, "in_flight", backend="slow") == 3)

        refused = post(client, fallback=False)
        assert (refusal(refused), refused.headers["retry-after"]) == ((429, "overloaded"), "1")
        assert rerank(client)["fallback"] == {"from": "slow", "reason": "overloaded"}
        assert rerank(client, backend="fast")["fallback"] is None

        slow.gate.set()
        assert [each.result()["backend"] for each in admitted] == ["slow"] * 3
        assert max(each.result()["timing_ms"]["queue"] for each in admitted) > 1
        assert metric(client, "requests_total", backend="slow", status="429") == 1
        assert rerank(client)["backend"] == "slow"


def test_requests_are_admitted_before_their_lists_are_read():
    slow = Gated(concurrency=1, queue_size=0, fallback="fast")
    with serve({"slow": slow, "fast": Stub()}) as client:
        with pending(client):
            wait_until(lambda: slow.queries)
            with_nan = '{"fallback": false, "history": [], "candidates": [{"id": 1, "x": NaN}]}'
            late = client.post("/rerank", content=with_nan)  # only the full decoder reads this
            early = post(client, fallback=False, candidates=7)
            assert refusal(early) == (429, "overloaded")
            assert early.json() == late.json()
            assert metric(client, "requests_total", backend="slow", status="429") == 2
            assert rerank(client)["fallback"] == {"from": "slow", "reason": "overloaded"}
            assert refusal(post(client, deadline_ms="soon")) == (422, "bad_request")
        wait_until(lambda: metric(client, "in_flight", backend="slow") == 0)
        slow.gate.set()

        # A request that was admitted early gives its place back, even if it proves invalid.
        for fields in ({"candidates": 7}, {"history": None, "user_id": 7}):
            assert refusal(post(client, **fields)) == (422, "bad_request")
        assert rerank(client, fallback=False)["backend"] == "slow"
        assert [metric(client, "in_flight", backend=name) for name in ("slow", "fast")] == [0, 0]


def test_room_is_decided_from_the_decoded_backend_and_scenario():
    stubs = {"fast": Stub(), "slow": Gated(concurrency=1, queue_size=0)}
    scenarios = {"home": {"backend": "slow"}}
    with serve(stubs, scenarios=scenarios) as client, pending(client, backend="slow"):
        wait_until(lambda: stubs["slow"].queries)
        for fields in ({"backend": "slow"}, {"scenario": "home", "user_id": 7}):
            assert refusal(post(client, **fields)) == (429, "overloaded")
        assert refusal(post(client, backend="unknown")) == (422, "unknown_backend")
        for lookalike in ({"backend": "slow"}, {"scenario": "home"}):
            assert rerank(client, backend="fast", context=lookalike)["backend"] == "fast"
        stubs["slow"].gate.set()


@pytest.mark.parametrize(
    "fields",
    [
        {"candidates": []},
        {"history": []},
        {"history": None, "user_id": "nobody"},
        {"rules": {"exclude": ["a", "b", "c"]}},
        {"backend": "broken"},
        {"backend": "broken", "fallback": False},
        {"backend": "lexical", "candidates": [{"title": "unseen"}], "history": [{"title": "x"}]},
        {"deadline_ms": 0.001},
    ],
)
def test_however_a_request_ends_it_gives_its_place_back(fields):
    broken = Stub(failing(BackendError("No.")), fallback="stub")
    with serve({"stub": Stub(), "broken": broken}) as client:
        post(client, **fields)
        assert metric(client, "in_flight") == 0


def test_slow_queries_leave_the_loop_and_hold_up_no_quick_one():
    class Quick(Gated):
        quick_candidates = 3

        def compute(self, query):
            if threading.current_thread().name == "Quick":
                return super().compute(query)
            return as_scores([0] * len(query.candidates))

    stub = Quick()
    with serve({"stub": stub}) as client, ExitStack() as callers:
        for slow in ({"explain": True}, {"candidates": list("abcd")}, {"history": list("abcdefg")}):
            callers.enter_context(pending(client, **slow))
        wait_until(lambda: metric(client, "in_flight") == 3)
        assert rerank(client)["backend"] == "stub"
        stub.gate.set()


def test_requests_whose_callers_have_left_never_reach_the_backend():
    stub = Gated()
    with serve({"stub": stub}, api_keys=KEYS) as client:
        with ExitStack() as callers:
            for _ in range(10):
                callers.enter_context(pending(client))
            wait_until(lambda: stub.queries and metric(client, "in_flight") == 10)
        wait_until(lambda: metric(client, "requests_total", status="499") == 10)
        assert metric(client, "in_flight") == 0
        assert stub.queries[0].abandoned.is_set()

        stub.gate.set()
        assert ids(rerank(client)) == ["c", "a", "b"]
    assert len(stub.queries) == 2


def test_a_caller_who_leaves_gets_no_fallback_and_trips_no_breaker():
    stubs = {"hung": Stub(hang, fallback="good", breaker_failures=1), "good": Stub()}
    with serve(stubs, deadline_ms=600_000) as client:
        with pending(client):
            wait_until(lambda: stubs["hung"].queries)
        wait_until(lambda: metric(client, "requests_total", status="499") == 1)
        assert (stubs["good"].queries, metric(client, "breaker_open")) == ([], 0)


def test_a_stuck_backend_fails_readiness_but_not_liveness_and_recovers():
    stub = Gated()
    with serve({"stub": stub}, stall_timeout_s=0.1) as client, pending(client):
        wait_until(lambda: client.get("/readyz").status_code != 200)
        assert refusal(client.get("/readyz")) == (503, "stalled")
        assert metric(client, "stalled_seconds", backend="stub") > 0.1
        # The backend's thread is blocked throughout, so these answers show that the loop is not.
        assert client.get("/healthz").status_code == 200
        assert rerank(client, backend="passthrough")["fallback"] is None

        stub.gate.set()
        wait_until(lambda: client.get("/readyz").status_code == 200)
