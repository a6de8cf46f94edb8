"""The real commands: several workers, signals, start-up failures and `check`."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import httpx
import psutil
import pytest

from nextrank.telemetry.metrics import Metrics
from tests.service.bundles import write_bundle
from tests.service.stubs import BODY, metric, refusal, rerank
from tests.support.answers import ids
from tests.support.server import PATIENCE_S, client_for, free_port, serve_process, wait_until

CATALOG = "item_id,title\nh1,Camping tent\na,{}\nb,{}\n"
FIRST = CATALOG.format("Camping stove", "Printer ink")
SECOND = CATALOG.format("Printer ink", "Camping stove")


def nextrank(*arguments):
    env = {name: value for name, value in os.environ.items() if "_API_KEY" not in name}
    command = [sys.executable, "-m", "nextrank", *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)


@contextmanager
def load_on(service):
    """Yields the winners so far. Half the callers keep their connection; any failure raises."""
    winners, stop = [], Event()

    def keep_calling(connection):
        with client_for(service.client.base_url.port) as client:
            client.headers["Connection"] = connection
            while not stop.wait(0.03):
                winners.append(ids(rerank(client))[0])

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(keep_calling, each) for each in ["close", "keep-alive"] * 2]
        try:
            yield winners
        finally:
            stop.set()
    for caller in callers:
        caller.result()


def test_sighup_swaps_the_catalog_in_every_worker_without_a_dropped_request(tmp_path):
    catalog, workers = tmp_path / "items.csv", 2
    catalog.write_text(FIRST)
    arguments = ["--backends", "lexical", "--catalog", catalog, "--workers", workers]
    with serve_process(*arguments) as service:
        wait_until(lambda: service.log().count("startup complete") == workers)
        with load_on(service) as winners:
            wait_until(lambda: "a" in winners)
            catalog.write_text(SECOND)
            service.process.send_signal(signal.SIGHUP)
            wait_until(lambda: service.log().count("Finished server process") == workers)
        assert {ids(rerank(service.client))[0] for _ in range(10)} == {"b"}
        # Counts are summed over workers, retired ones included.
        total = len(winners) + 10
        wait_until(lambda: metric(service.client, "requests_total") >= total)
        assert metric(service.client, "requests_total", status="200") == total


def test_one_worker_rejects_a_broken_bundle_and_takes_a_good_one(tmp_path):
    old = write_bundle(tmp_path / "old", {"h1": "Tent", "a": "Tent pegs", "b": "Ink"})
    new = write_bundle(tmp_path / "new", {"h1": "Tent", "a": "Ink", "b": "Tent pegs"})
    broken = write_bundle(tmp_path / "broken", {"h1": "Tent"})
    (broken / "catalog.jsonl").write_text("cut short")
    (current := tmp_path / "current").symlink_to(old)

    def update_to(bundle, logged):
        current.unlink()
        current.symlink_to(bundle)
        service.process.send_signal(signal.SIGHUP)
        wait_until(lambda: logged in service.log())
        return service.client.get("/backends").json()["bundle"]

    with serve_process("--backends", "lexical", "--bundle", current) as service:
        with load_on(service) as winners:
            assert update_to(broken, "aborting the restart")["name"] == "old"
            assert "is damaged: catalog.jsonl" in service.log()
            assert set(winners) == {"a"}
            live = update_to(new, "Finished server process")
        assert ids(rerank(service.client))[0] == "b"
    assert live.pop("version").startswith("new@")
    described = {"recipe": "tuned", "holdout": "none", "repeats": "mask", "fingerprint": "f00d"}
    assert live == {"name": "new", "last_event_time": None, **described}


def workers_of(service):
    children = psutil.Process(service.process.pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


@pytest.mark.slow
def test_metrics_and_readiness_outlast_a_lost_folder_a_stopped_worker_and_a_crash():
    env = {"NEXTRANK_STALL_TIMEOUT_S": "1"}
    with serve_process("--backends", "passthrough", "--workers", 2, env=env) as service:
        wait_until(lambda: service.log().count("startup complete") == 2)
        wait_until(lambda: "Ready at" in service.log())  # before that, a death stops the start
        service.client.headers["Connection"] = "close"  # a stopped worker must hold none
        for _ in range(20):
            rerank(service.client)
        [folder] = service.log_path.parent.glob("nextrank-metrics-*")
        folder.rename(folder.with_name("lost"))
        wait_until(lambda: metric(service.client, "requests_total") == 20)

        stopped = workers_of(service)[0]
        stopped.suspend()
        wait_until(lambda: stopped.status() == psutil.STATUS_STOPPED)
        wait_until(lambda: service.client.get("/readyz").status_code == 503)
        stopped.kill()
        wait_until(lambda: service.log().count("startup complete") == 3)
        wait_until(lambda: service.client.get("/readyz").status_code == 200)
        assert metric(service.client, "requests_total") == 20


def test_a_backend_stuck_in_another_worker_counts_until_that_worker_leaves(tmp_path):
    stuck, asked = Metrics(), Metrics()
    stuck.stalled("x").set(900)
    for each in (stuck, asked):
        each.retries("x").inc()
        each.shared.join(tmp_path)
    assert asked.longest_stall_s() == 900
    stuck.shared.leave()
    assert asked.longest_stall_s() < 900
    assert b'nextrank_retries_total{backend="x"} 2.0' in asked.render()
    asked.shared.leave()


def test_sigterm_drains_and_does_not_wait_for_a_stalled_upload():
    env = {"NEXTRANK_API_KEYS": "k", "NEXTRANK_BODY_TIMEOUT_S": "600"}
    with serve_process("--backends", "passthrough", env=env) as service:
        client, address = service.client, ("127.0.0.1", service.client.base_url.port)
        assert refusal(client.get("/backends", headers={"Authorization": ""}))[0] == 401
        [folder] = service.log_path.parent.glob("nextrank-metrics-*")

        body = json.dumps(BODY).encode()
        head = b"POST /rerank HTTP/1.1\r\nAuthorization: Bearer k\r\nContent-Length: %d\r\n\r\n"
        with (
            socket.create_connection(address) as unfinished,
            socket.create_connection(address) as stalled,
        ):
            stalled.sendall(head % len(body))
            unfinished.sendall(head % len(body))
            service.process.terminate()
            wait_until(lambda: "Waiting for connections to close" in service.log())
            with pytest.raises(httpx.ConnectError):
                client.get("/healthz")
            unfinished.sendall(body)
            assert unfinished.recv(100).startswith(b"HTTP/1.1 200")
            assert stalled.recv(100).startswith(b"HTTP/1.1 503")
        assert service.process.wait(PATIENCE_S) == 0
        assert not folder.exists()
        assert all(json.loads(line)["level"] == "info" for line in service.log().splitlines())


def test_a_misspelt_setting_stops_start_up(tmp_path):
    (tmp_path / "settings.toml").write_text("worker = 2")
    result = nextrank("serve", "--config", tmp_path / "settings.toml")
    assert result.returncode == 1
    assert result.stderr == "nextrank: Unknown setting `worker`. Did you mean `workers`?\n"


def test_a_paid_backend_without_its_key_stops_start_up():
    result = nextrank("serve", "--backends", "jev", "--port", free_port())
    assert result.returncode == 1
    assert "TYPESAFE_API_KEY" in result.stderr
    assert "Traceback" not in result.stderr


def test_check_reports_each_backend_and_goes_on_after_a_failure():
    result = nextrank("check", "--backends", "jev,lexical")
    lines = result.stdout.splitlines()
    assert [line.split()[:2] for line in lines[:3]] == [
        ["FAILED", "jev"],
        ["ok", "lexical"],
        ["ok", "passthrough"],
    ]
    assert "TYPESAFE_API_KEY" in lines[0]
    assert (lines[3], result.returncode) == ("2 of 3 backends work.", 1)
    assert nextrank("check", "--backends", "lexical").returncode == 0
