"""A worker that is killed, a disk that is full and a Redis that is gone."""

import os
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import httpx
import psutil
import pytest

from nextrank.live.backup import back_up, restore
from nextrank.live.records import event_record
from nextrank.live.stores import open_store
from nextrank.live.stores.base import StoreError
from nextrank.live.stores.redis import RedisStore
from nextrank.live.stores.sqlite_file import FILE, PAGE_SIZE
from nextrank.schema.writes import Event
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


def test_a_write_that_redis_did_not_confirm_says_so_and_its_retry_counts_once(
    redis_server, monkeypatch
):
    monkeypatch.setattr("nextrank.live.stores.base.TIMEOUT_S", 0.3)
    send, body = RedisStore._send, {"events": [{"user_id": "ann", "item_id": "ink"}]}

    def send_to_a_paused_server(*arguments):
        monkeypatch.setattr(RedisStore, "_send", send)
        redis_server.process.send_signal(signal.SIGSTOP)
        try:
            return send(*arguments)
        finally:
            redis_server.process.send_signal(signal.SIGCONT)

    with serve(state=redis_server.url, enabled_backends=["passthrough"]) as client:
        monkeypatch.setattr(RedisStore, "_send", send_to_a_paused_server)
        response = client.post("/events", json=body)
        assert (response.status_code, response.json()["code"]) == (503, "outcome_unknown")
        wait_until(lambda: client.get("/users/ann").json().get("stored_events"))
        assert post(client, "/events", **body) == {"accepted": 0, "duplicates": 1}
        assert post(client, "/events", **body) == {"accepted": 1, "duplicates": 0}


def test_a_rewind_is_noticed_although_the_store_has_since_grown_further(redis_server):
    redis = redis_server.client
    with closing(open_store(redis_server.url)) as store:
        snapshot = {key: redis.dump(key) for key in redis.scan_iter()}
        store.write([event_record(Event("ann", "ink", T0))])
        seen = store.status()
        redis.flushall()
        for key, dumped in snapshot.items():
            redis.restore(key, 0, dumped)
        for second in range(3):
            store.write([event_record(Event("bo", "pen", T0 + second))])
        assert store.status(seen.mark).change_since(seen) == "rewound"


def test_an_erasure_that_is_lost_as_soon_as_it_is_stored_is_made_again(redis_server, monkeypatch):
    redis, write = redis_server.client, RedisStore.write

    def write_and_go_back(*arguments):
        monkeypatch.setattr(RedisStore, "write", write)
        snapshot = {key: redis.dump(key) for key in redis.scan_iter()}
        added = write(*arguments)
        redis.flushall()
        for key, dumped in snapshot.items():
            redis.restore(key, 0, dumped)
        return added

    with worker(redis_server.url) as one:
        one.post(("gone", "ink", T0))
        monkeypatch.setattr(RedisStore, "write", write_and_go_back)
        one.erase("gone")
        assert list(one.live.user_ids()) == []


@pytest.mark.parametrize("replaced", ["folder", "file"])
def test_a_copy_put_in_sqlites_place_takes_the_writes_and_no_erased_user(replaced, tmp_path):
    state, copy = tmp_path / "state", tmp_path / "copy"
    with worker(str(state)) as one:
        one.post(("ann", "ink", T0), ("gone", "ink", T0))
    shutil.copytree(state, copy)
    with serve(state=str(state), enabled_backends=["passthrough"]) as client:
        client.delete("/users/gone")
        post(client, "/events", events=batch("undone", 50))
        if replaced == "folder":
            shutil.rmtree(state)
            assert_writes_are_refused(client)
            copy.rename(state)
        else:
            (copy / FILE).replace(state / FILE)
        wait_until(lambda: client.post("/events", json={"events": batch("later")}).is_success)
        assert metric(client, "store_rebuilds_total", reason="rewound") == 1
    with worker(str(state)) as restarted:
        assert list(restarted.live.user_ids()) == ["ann", "later"]


def test_a_file_that_is_moved_away_and_back_keeps_every_write(tmp_path):
    file, away = tmp_path / "state" / FILE, tmp_path / "away"
    with serve(state=str(file.parent), enabled_backends=["passthrough"]) as client:
        post(client, "/events", events=batch("ann", 50))
        file.rename(away)
        assert_writes_are_refused(client)
        away.rename(file)
        wait_until(lambda: client.post("/events", json={"events": batch("later")}).is_success)
        assert client.get("/users/ann").json()["stored_events"] == 50


def test_a_damaged_file_takes_no_more_writes_until_a_backup_replaces_it(tmp_path, caplog):
    state = tmp_path / "state"
    with worker(str(state)) as one:
        one.post(("ann", "ink", T0))
    back_up(str(state), tmp_path / "backup")
    with closing(sqlite3.connect(state / FILE)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name LIKE '%events_1'")
    with (state / FILE).open("r+b") as file:
        file.seek((page - 1) * PAGE_SIZE)
        file.write(bytes(PAGE_SIZE))
    with worker(str(state)) as one:
        for write in (lambda: one.post(("bo", "ink", T0)), lambda: one.post_items([("x", None)])):
            with pytest.raises(StoreError):
                write()
        assert "file is damaged. Move its folder away" in caplog.text
        state.rename(tmp_path / "damaged")
        restore(tmp_path / "backup", str(state))
        wait_until(lambda: not one.live.warning)
        assert one.post(("ann", "ink", T0), ("bo", "ink", T0)) == 1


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
