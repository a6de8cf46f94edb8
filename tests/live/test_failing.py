"""A worker that is killed, a disk that is full and a Redis that is gone."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import psutil
import pytest

from tests.live.test_routes import post
from tests.live.workers import T0, bundle_of, worker
from tests.service.stubs import metric, warnings
from tests.support.server import serve, serve_process, wait_until

RANKING = {"user_id": "ann", "candidates": ["pen", "stove"]}


def batch(user_id, size=1):
    return [{"user_id": user_id, "item_id": "ink", "time": T0 + at} for at in range(size)]


def warns(client):
    return "store_unavailable" in warnings(post(client, "/rerank", **RANKING))


def assert_writes_are_refused(client):
    response = client.post("/events", json={"events": batch("refused")})
    assert (response.status_code, response.json()["code"]) == (503, "store_unavailable")
    assert response.headers["retry-after"]


def test_ranking_goes_on_without_redis_and_all_recovers(redis_server, tmp_path):
    bundle = bundle_of(tmp_path / "b", [("ann", "tent", T0, None), ("gone", "tent", T0, None)])
    settings = {"bundle": bundle, "state": redis_server.url, "enabled_backends": ["lexical"]}
    with serve(**settings) as client:
        client.delete("/users/gone")
        redis_server.kill()
        assert_writes_are_refused(client)
        during = post(client, "/rerank", **RANKING)
        assert during["results"][0]["id"] == "stove"  # by the bundle's history
        assert "store_unavailable" in warnings(during)
        assert metric(client, "store_down") == 1
        with worker(redis_server.url, bundle) as started_meanwhile:
            assert started_meanwhile.history("gone") == []
            redis_server.start()
            wait_until(lambda: started_meanwhile.history("ann"))
        wait_until(lambda: not warns(client))
        assert post(client, "/events", events=batch("refused"))["accepted"] == 1
        assert client.get("/users/ann").json()["rankings"][0]["ranking_id"] == during["ranking_id"]


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_a_full_disk_and_then_a_kill_lose_no_accepted_event(tmp_path):
    accepted, numbers = [], count()

    def write(client):
        with suppress(httpx.TransportError):
            for number in numbers:
                post(client, "/events", events=batch(f"u{number}", 20))
                accepted.append(number)

    with serve_process("--state", tmp_path, "--backends", "passthrough") as service:
        client, workers = service.client, psutil.Process(service.process.pid).children()
        for process in workers:
            process.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
        assert_writes_are_refused(client)
        assert warns(client)
        for process in workers:
            process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
        wait_until(lambda: not warns(client))

        with ThreadPoolExecutor(3) as pool:
            writers = [pool.submit(write, client) for _ in range(3)]
            wait_until(lambda: len(accepted) > 30 or any(each.done() for each in writers))
            os.killpg(service.process.pid, signal.SIGKILL)
        for each in writers:
            each.result()

    with worker(str(tmp_path)) as restarted:
        sizes = [len(restarted.history(f"u{number}")) for number in range(next(numbers))]
        assert restarted.history("refused") == []
    assert {sizes[number] for number in accepted} == {20}
    assert set(sizes) <= {0, 20}
