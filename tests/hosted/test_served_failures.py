"""A slow or failing vendor behind the whole service."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.hosted.calling import ALL, CANDIDATES
from tests.hosted.serving import request, rerank
from tests.support import vendors
from tests.support.answers import ids
from tests.support.server import serve, wait_until
from tests.support.vendors import by_overlap, error

EAGER = {"retry_wait_s": 0.001, "breaker_failures": 0}
BACKENDS = dict.fromkeys(ALL, EAGER) | {
    "crowded": {"type": "jev", "fallback": "passthrough"},
    "impatient": {"type": "jev", "timeout_s": 0.3, **EAGER, "max_attempts": 100},
    "averaged": {"type": "jev", "permutations": 3, **EAGER},
    "guarded": {"type": "decisions", "max_attempts": 1, "breaker_cooldown_s": 3600},
    "recovering": {"type": "jev", "breaker_failures": 1, "breaker_cooldown_s": 0.05},
}


@pytest.fixture(scope="module")
def client(running_vendor):
    with serve(backends=BACKENDS, enabled_backends=list(BACKENDS)) as client:
        yield client


def start(client, body):
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=60)
    connection.request("POST", "/rerank", json.dumps(body), {"Content-Type": "application/json"})
    return connection


@pytest.mark.parametrize("name", ALL)
def test_transient_failures_are_retried(name, client, vendor):
    vendor.then(error(429, "slow_down"), error(529), vendors.drop, vendors.drop_midway, error(503))
    answer = rerank(client, name)
    assert (answer["backend"], answer["fallback"], len(vendor.calls)) == (name, None, 6)
    timing = answer["timing_ms"]
    assert min(timing["backend"], timing["retries"]) > 0
    assert timing["backend"] + timing["retries"] <= timing["total"] + 0.1


@pytest.mark.parametrize("name", ALL)
def test_six_attempts_are_the_most_then_the_fallback_answers(name, client, vendor):
    vendor.default = error(529)
    answer = rerank(client, name)
    assert (answer["backend"], answer["fallback"]) == ("lexical", {"from": name, "reason": "error"})
    assert (sorted(ids(answer)), len(vendor.calls)) == (sorted(CANDIDATES), 6)


def test_a_hang_times_out_and_is_retried(client, vendor):
    vendor.then(vendors.hang)
    answer = rerank(client, "impatient")
    assert answer["fallback"] is None
    assert answer["timing_ms"]["retries"] >= 290


def test_retry_after_is_waited_out(client, vendor):
    arrivals = []

    def noted(behaviour):
        return lambda call: arrivals.append(time.monotonic()) or behaviour(call)

    vendor.then(noted(error(429, headers={"retry-after-ms": "300"})), noted(by_overlap))
    assert rerank(client, "jev")["fallback"] is None
    assert arrivals[1] - arrivals[0] >= 0.29


def test_a_wait_that_ends_past_the_deadline_is_not_begun(client, vendor):
    vendor.then(error(429, headers={"retry-after": "50"}))
    answer = rerank(client, "jev", deadline_ms=40_000)
    assert (answer["fallback"]["reason"], len(vendor.calls)) == ("error", 1)


@pytest.mark.parametrize(
    ("behaviour", "advice"),
    [
        (error(429, "insufficient_quota"), "billing"),
        (error(401, "invalid_api_key"), "OPENAI_API_KEY"),
        (vendors.junk, "format"),
        (vendors.refuse, "refused"),
    ],
)
def test_lasting_failures_are_not_retried(behaviour, advice, client, vendor):
    vendor.default = behaviour
    assert advice in rerank(client, "decisions")["warnings"][0]["message"]
    failed = client.post("/rerank", json=request("decisions", fallback=False))
    assert (failed.status_code, len(vendor.calls)) == (502, 2)
    assert advice in failed.json()["detail"]


def test_fallbacks_are_counted(client, vendor):
    def counted():
        lines = client.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if "fallbacks_total{" in line)

    before = counted()
    vendor.then(vendors.refuse)
    rerank(client, "gpt-6-luna")
    assert counted() == before + 1


def test_200_callers_of_a_hanging_vendor_all_get_a_labelled_fallback(client, vendor, monkeypatch):
    monkeypatch.setattr("nextrank.engine.fallback.GRACE_S", 600)  # so that no machine is too slow
    vendor.default = vendors.hang
    connections = [start(client, request("crowded", deadline_ms=200)) for _ in range(200)]
    answers = [json.load(connection.getresponse()) for connection in connections]
    for connection in connections:
        connection.close()
    assert [answer.get("fallback") for answer in answers] == [
        {"from": "crowded", "reason": "deadline"}
    ] * 200
    assert [ids(answer) for answer in answers] == [CANDIDATES] * 200
    vendor.wait_until(lambda: vendor.hanging == 0)
    vendor.default = by_overlap
    assert rerank(client, "crowded")["fallback"] is None


def test_a_missed_deadline_without_fallback_is_a_504(client, vendor):
    vendor.default = vendors.trickle
    late = client.post("/rerank", json=request("gpt-6-luna", deadline_ms=100, fallback=False))
    assert (late.status_code, late.json()["code"]) == (504, "deadline")


def test_permutations_run_at_once_and_end_when_the_caller_leaves(client, vendor):
    vendor.default = vendors.hang
    connection = start(client, request("averaged"))
    vendor.wait_until(lambda: vendor.hanging == 3)
    connection.close()
    vendor.wait_until(lambda: vendor.hanging == 0)
    assert len(vendor.calls) == 3


def test_outages_open_the_breaker_and_refusals_do_not(client, vendor):
    def reasons(behaviour):
        vendor.default = behaviour
        return [rerank(client, "guarded")["fallback"]["reason"] for _ in range(7)]

    assert reasons(vendors.refuse) == ["error"] * 7
    assert reasons(error(503)) == ["error"] * 5 + ["circuit_open"] * 2
    assert len(vendor.calls) == 12


def test_the_breaker_closes_when_the_vendor_is_back(client, vendor):
    vendor.then(error(401))
    assert rerank(client, "recovering")["fallback"]["reason"] == "error"
    wait_until(lambda: rerank(client, "recovering")["fallback"] is None)
    with ThreadPoolExecutor(4) as callers:
        answers = list(callers.map(lambda _: rerank(client, "recovering"), range(4)))
    assert [answer["fallback"] for answer in answers] == [None] * 4
