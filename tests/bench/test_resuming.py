"""Failures, interruptions, money and resuming."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from nextrank_bench import store
from nextrank_bench.connection import Connection
from nextrank_bench.errors import BenchError
from tests.bench.scripted import made_up_cases, replay, row_of, write_cases
from tests.support.server import wait_until

PROBLEM = {"code": "backend_failed", "detail": "the vendor is down"}


def asked(service):
    return [(request["backend"], request["user_id"]) for request in service.requests]


def test_failures_are_counted_left_out_for_all_and_alone_retried(service, cases, tmp_path):
    service.tamper = lambda request, _: (
        (502, PROBLEM) if request["backend"] == "first" and request["user_id"] < "u13" else None
    )
    run = replay(service.url, cases, tmp_path / "out", ["first", "oracle"], protocol="paper")
    assert row_of(run, "first")["errors"] == {"backend_failed": 3}
    assert [row["failed"] for row in run.summary.rows] == [0, 0, 0, 3, 0]
    assert {row["users"] for row in run.summary.rows} == {29}

    service.tamper, service.requests = lambda *_: None, []
    run = replay(service.url, cases, tmp_path / "out", ["oracle", "first"], protocol="paper")
    assert sorted(asked(service)) == [("first", "u1"), ("first", "u11"), ("first", "u12")]
    assert {(row["users"], row["failed"]) for row in run.summary.rows} == {(32, 0)}


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda answer: (200, answer | {"results": answer["results"][1:]}), "bad_answer"),
        (lambda answer: (200, b"<html>"), "bad_answer"),
        (lambda answer: (200, answer | {"backend": "oracle"}), "fallback"),
        (lambda answer: (502, b"Bad Gateway"), "http_502"),
        (lambda answer: (None, None), "unreachable"),
    ],
)
def test_a_backend_that_never_answers_leaves_the_rest(service, cases, tmp_path, spoil, code):
    service.tamper = lambda request, answer: request["backend"] == "first" and spoil(answer)
    run = replay(service.url, cases, tmp_path / "out", ["first", "oracle"], users=4)
    broken = row_of(run, "first")
    assert (broken["errors"], broken["users"], broken["ndcg_at_10"]) == ({code: 4}, 0, None)
    assert row_of(run, "oracle")["users"] == 4


def test_a_lost_service_stops_the_run_and_keeps_its_answers(service, cases, tmp_path):
    service.tamper = lambda *_: (None, None) if len(service.requests) > 5 else None
    with pytest.raises(BenchError, match="run the same command to resume"):
        replay(service.url, cases, tmp_path / "out", ["first"], protocol="paper")
    run = store.read_run(tmp_path / "out")
    assert (run.summary.status, row_of(run, "first")["users"]) == ("stopped", 5)
    assert len(service.requests) == 15


def test_a_version_1_folder_resumes_where_it_was(service, cases, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("results_v1"), tmp_path / "out")
    service.bundle = store.read_summary(folder).service.bundle
    service.scorers["coarse"] = service.scorers["popularity"] = service.scorers["hashed"]
    service.listed |= {name: {"name": name, "model": "m1"} for name in ("coarse", "popularity")}
    settings = {"protocol": "paper", "order": "given", "shuffles": 1, "users": 12}
    replay(service.url, cases, folder, ["oracle", "coarse"], baselines=["popularity"], **settings)
    assert len(service.requests) == 1
    assert row_of(store.read_run(folder), "coarse")["users"] == 12


def test_a_connection_that_the_service_closed_while_idle_is_opened_again(service):
    service.keeps_alive = False
    with closing(Connection(service.url, timeout=60)) as connection:
        for sent in (1, 2):
            assert connection.send("backends").status == 200
            wait_until(lambda sent=sent: service.closed == sent)


def test_requests_go_through_the_proxy_that_the_environment_names(service, monkeypatch):
    monkeypatch.setenv("http_proxy", service.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with closing(Connection(f"{service.url}/shop", timeout=60)) as connection:
        connection.send("rerank", b'{"record": true}')
    assert service.posted[0][0] == f"{service.url}/shop/rerank"


def test_a_torn_last_line_costs_one_request(service, cases, tmp_path):
    whole = replay(service.url, cases, tmp_path / "out", ["hashed"], users=6)
    log = tmp_path / "out/requests.jsonl"
    log.write_bytes(log.read_bytes()[:-20])
    resumed = replay(service.url, cases, tmp_path / "out", ["hashed"], users=6)
    assert asked(service)[6:] == [asked(service)[5]]
    assert len([json.loads(line) for line in log.read_text().splitlines()]) == 6
    assert row_of(resumed, "hashed")["mrr"] == row_of(whole, "hashed")["mrr"]


@pytest.mark.parametrize(
    "change", [{"k": [10]}, {"seed": 1}, {"users": 3}, {"protocol": "paper"}, {"shuffles": 1}]
)
def test_other_settings_are_not_mixed_in(service, cases, tmp_path, change):
    replay(service.url, cases, tmp_path / "out", ["first"], users=2)
    before = {path: path.read_bytes() for path in (tmp_path / "out").glob("*.json*")}
    with pytest.raises(BenchError, match=f"{next(iter(change))} was"):
        replay(service.url, cases, tmp_path / "out", ["first"], **{"users": 2} | change)
    assert before == {path: path.read_bytes() for path in before}


def test_another_model_or_cases_file_is_not_mixed_in(service, cases, tmp_path):
    replay(service.url, cases, tmp_path / "out", ["first"], users=2)
    service.listed["first"]["model"] = "m2"
    write_cases(cases, made_up_cases(seed=9))
    with pytest.raises(BenchError, match=r"cases was .* model of first was m1, and is now m2"):
        replay(service.url, cases, tmp_path / "out", ["first"], users=2)


def test_a_model_that_changes_during_a_run_stops_it(service, cases, tmp_path):
    service.tamper = lambda _, answer: (
        200,
        answer | {"model": "snapshot-2" if len(service.requests) > 3 else "snapshot-1"},
    )
    for _ in range(2):
        with pytest.raises(BenchError, match="now answers with snapshot-2, after snapshot-1"):
            replay(service.url, cases, tmp_path / "out", ["first"])
    row = row_of(store.read_run(tmp_path / "out"), "first")
    assert (row["users"], row["model"]) == (3, "snapshot-1")


def test_spending_stops_short_of_the_limit_and_counts_earlier_sessions(service, cases, tmp_path):
    service.cost, service.listed["first"]["type"] = 0.01, "jev"
    for limit, requests in ((0, 0), (0.055, 5), (0.055, 5), (0.08, 8)):
        run = replay(service.url, cases, tmp_path / "out", ["first"], max_cost=limit)
        assert (run.summary.status, len(service.requests)) == ("max_cost", requests)
    assert len(set(asked(service))) == 8
    assert run.summary.cost_usd == pytest.approx(0.08)
    assert row_of(run, "first")["cost_per_1000_usd"] == pytest.approx(10)


def test_billed_failures_and_requests_in_flight_count_too(service, cases, tmp_path):
    service.cost = 0.01
    service.tamper = lambda _, answer: (502, PROBLEM | {"usage": answer["usage"]})
    replay(service.url, cases, tmp_path / "out", ["first"], max_cost=0.1, concurrency=4)
    assert len(service.requests) == 10


def test_concurrency_overlaps_requests_and_changes_no_ranking(service, cases, tmp_path):
    alone = replay(service.url, cases, tmp_path / "a", ["hashed"], users=8)
    together = threading.Barrier(4, timeout=60)
    service.tamper = lambda *_: together.wait() and None
    run = replay(service.url, cases, tmp_path / "b", ["hashed"], users=8, concurrency=4)
    assert row_of(run, "hashed")["mrr"] == row_of(alone, "hashed")["mrr"]


def test_warm_up_requests_count_for_quality_but_not_for_latency(service, cases, tmp_path):
    service.tamper = lambda _, answer: (
        200,
        answer | {"timing_ms": {"backend": 900 if len(service.requests) <= 2 else 1}},
    )
    row = row_of(replay(service.url, cases, tmp_path / "o", ["first"], users=6, warmup=2), "first")
    assert (len(service.requests), row["users"], row["backend_latency_ms"]["p99"]) == (6, 6, 1)


def test_a_folder_in_use_or_with_other_files_is_left_alone(service, cases, tmp_path):
    with store.claim(tmp_path / "out"), pytest.raises(BenchError, match="another run"):
        replay(service.url, cases, tmp_path / "out", ["first"])
    (tmp_path / "users.jsonl").write_text("mine")
    with pytest.raises(BenchError, match="choose another --out"):
        replay(service.url, cases, tmp_path, ["first"])
    assert ((tmp_path / "users.jsonl").read_text(), service.requests) == ("mine", [])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_answer_in_flight(service, cases, tmp_path, stop):
    held, release = threading.Event(), threading.Event()

    def hold_the_fourth(*_):
        if len(service.requests) == 4:
            held.set()
            release.wait(120)

    service.tamper = hold_the_fourth
    flags = f"--url {service.url} --backends first --k 20 --users 9".split()
    command = [sys.executable, "-m", "nextrank_bench", "run", *flags, "--cases", cases]
    with subprocess.Popen(
        [*command, "--out", tmp_path / "out"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell that runs the tests in the background has told them to ignore SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert held.wait(120)
        process.send_signal(stop)
        assert any("Waiting for the requests in flight" in line for line in process.stderr)
        release.set()
        assert "interrupted" in process.communicate()[0]
    assert process.returncode == 130
    run = replay(service.url, cases, tmp_path / "out", ["first"], users=9)
    assert len(asked(service)) == len(set(asked(service))) == row_of(run, "first")["users"] == 9
