"""`--live`: what the service is told, and when."""

import pytest

from nextrank_bench.analysis.findings import analyse
from nextrank_bench.cautions import cautions
from nextrank_bench.errors import BenchError
from tests.bench.scripted import replay, row_of, write_cases
from tests.support.server import serve

LIST = {"retrieved": ["a", "t"], "targets": ["t"]}
LINES = [
    {"user_id": "w", "time": 30, **LIST},
    {"user_id": "u", "time": 10, **LIST, "shown": ["t"]},
    {"user_id": "v", "time": 10, **LIST},
    {"user_id": "idle", "time": 20, **LIST, "targets": []},
]


@pytest.fixture
def live(service, events, tmp_path):
    service.about = {"scenarios": [], "state": {"last_event_time": None}}
    log = events(*(("u", f"e{time}", time, "view") for time in (5, 10, 25, 30)))
    file = write_cases(tmp_path / "c.jsonl", LINES)

    def run(out="out", url=service.url, backends=("first", "oracle"), live=True):
        return replay(url, file, tmp_path / out, backends, events=log, live=live)

    return run


def story(service):
    return [
        " ".join(event["item_id"] for event in body["events"])
        if route == "/events"
        else f"{body['user_id']} {''.join(body['candidates']) if body['record'] else 'ranked'}"
        for route, body in service.posted
    ]


def test_events_come_strictly_before_a_case_and_its_showing_once_after(service, live):
    live()
    assert story(service) == [
        *("e5", "u ranked", "u ranked", "v ranked", "v ranked", "u t", "v at"),
        *("e10", "idle at", "e25", "w ranked", "w ranked", "w at"),
    ]
    assert not any("history" in body for _, body in service.posted)
    assert [request["time"] for request in service.requests] == [10, 10, 10, 10, 30, 30]


def test_a_second_run_against_the_same_state_is_refused(service, live):
    live()
    told = len(service.posted)
    with pytest.raises(BenchError, match="already holds events up to 1970-01-01 00:00:25"):
        live("again")
    assert row_of(live(), "oracle")["cases"] == 3
    assert len(service.posted) == told
    assert live("frozen", live=False).summary.possibly_leaked


def test_a_resumed_run_never_goes_back_in_time(service, live):
    service.tamper = lambda request, _: request["user_id"] != "u" and (502, {"code": "down"})
    live()
    service.tamper, service.posted = lambda *_: None, []
    run = live()
    assert [request["user_id"] for _, request in service.posted[1:]] == ["w"] * 3
    assert "cannot go back" in " ".join(cautions(run))
    service.about["state"] = {"last_event_time": None}
    assert row_of(live(), "oracle")["cases"] == 3


def test_live_and_frozen_runs_are_paired_and_told_apart(live):
    runs = [live("frozen", live=False), live()]
    labels = [row["label"] for row in analyse(runs, 100)["quality"]]
    assert labels[3:] == ["first", "oracle", "first (live)", "oracle (live)"]


def test_a_service_without_state_is_refused(service, live):
    service.about["state"] = None
    with pytest.raises(BenchError, match="start it with `--state"):
        live()


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--live", "needs --events"), ("--live --events e --concurrency 2", "one order of time")],
)
def test_flags_that_cannot_be_live_are_refused(bench, cases, flags, message):
    with pytest.raises(BenchError, match=message):
        bench("run", "--url", "unused", "--cases", cases, *flags.split())


def test_the_real_service_ranks_by_user_id_and_wants_a_write_key(events, tmp_path, monkeypatch):
    catalog = write_cases(tmp_path / "items.jsonl", [{"id": t, "title": t} for t in ("a", "tent")])
    line = {"user_id": "u", "retrieved": ["a", "tent"], "targets": ["tent"]}
    file = write_cases(tmp_path / "c.jsonl", [line | {"time": time} for time in (10, 11)])
    log = events(("u", "tent", 10, "view"))
    monkeypatch.setenv("NEXTRANK_API_KEYS", "read")
    monkeypatch.setenv("NEXTRANK_WRITE_KEYS", "write")
    settings = {"enabled_backends": ["lexical"], "catalog": catalog, "state": str(tmp_path / "s")}
    with serve(api_keys=["read"], **settings) as client:
        monkeypatch.delenv("NEXTRANK_WRITE_KEYS")

        def run(out):
            url = str(client.base_url)
            return replay(url, file, tmp_path / out, ["lexical"], events=log, live=True)

        with pytest.raises(BenchError, match="put it first in NEXTRANK_WRITE_KEYS"):
            run("out")
        monkeypatch.setenv("NEXTRANK_WRITE_KEYS", "write")
        [answers] = run("out").records.values()
        assert [record.rank for record in answers.values()] == [2, 1]
        with pytest.raises(BenchError, match="an empty `--state`"):
            run("again")
