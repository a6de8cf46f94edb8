"""Splits and shadows, from a request to the online report."""

import json
import signal
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from nextrank.cli import app as nextrank
from nextrank.engine import shadows
from nextrank.errors import BackendError, ConfigError
from nextrank.experiments.splits import Split
from nextrank_bench.cli import app as bench
from tests.service.stubs import ABC, Stub, by_id, failing, hang, metric, rerank
from tests.support.server import serve, serve_process, wait_until


@pytest.fixture(autouse=True)
def never_busy(monkeypatch):
    monkeypatch.setattr(shadows, "BUSY_SHARE", 2)


@contextmanager
def shadowed(tmp_path, shadow):
    scenarios = {"home": {"backend": "main", "shadow": {"shadow": 1}}}
    ready = {"main": Stub(), "shadow": shadow}
    with serve(ready, scenarios=scenarios, state=str(tmp_path / "state")) as client:
        yield client


def settled(client, **expected):
    wait_until(
        lambda: all(metric(client, "shadows_total", result=k) == n for k, n in expected.items()),
        f"shadows to be {expected}",
    )


def run(app, *words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_an_experiment_is_served_logged_and_reported(tmp_path):
    ready = {
        "old": Stub(),
        "new": Stub(failing(BackendError("down")), fallback="old"),
        "shadow": Stub(by_id({"a": 3, "b": 2, "c": 1})),
    }
    split = {"old": 1, "new": 1}
    home = {"split": split, "shadow": {"shadow": 1}, "rules": {"exclude": ["b"]}}
    state, export = tmp_path / "state", tmp_path / "export"
    users = [f"u{number}" for number in range(10)]
    with serve(ready, scenarios={"home": home}, state=str(state)) as client:
        for count, user in enumerate(users, 1):
            answer = rerank(client, scenario="home", user_id=user, top_n=1)
            assert (answer["arm"], answer["backend"]) == (Split("home", split).arm(user), "old")
            event = {"user_id": user, "item_id": "c", "type": "purchase"}
            client.post("/events", json={"events": [event]}).raise_for_status()
            settled(client, ranked=count)
        rerank(client, scenario="home", user_id="tester", record=False)
    assert [query.candidates.ids for query in ready["shadow"].queries] == [["a", "c"]] * 10
    run(nextrank, "export", "--state", state, "--out", export)
    cases = map(json.loads, (export / "cases.jsonl").read_text().splitlines())
    assert [case["shown"] for case in cases] == [["c"]] * 10
    run(bench, "online", export, "--out", tmp_path / "report")
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    old, new = report["arms"]
    assert (old["fallback_share"], new["fallback_share"], old["users"] + new["users"]) == (0, 1, 10)
    assert (new["clicks"]["per_user"], new["conversions"]["per_user"]) == (1, 1)
    assert [(row["rankings"], row["same_first"]) for row in report["shadows"]] == [(10, 0)]


def test_a_hanging_shadow_holds_half_the_slots_and_no_caller(tmp_path):
    shadow = Stub(hang, concurrency=4)
    with shadowed(tmp_path, shadow) as client:
        for _ in range(5):
            assert rerank(client, scenario="home")["backend"] == "main"
        settled(client, dropped=3)
        wait_until(lambda: len(shadow.queries) == 2)


def test_a_shadow_gives_its_slot_to_a_caller(tmp_path):
    def behave(query):
        return by_id(ABC)(query) if query.user_id == "caller" else hang(query)

    shadow = Stub(behave, concurrency=1)
    with shadowed(tmp_path, shadow) as client:
        rerank(client, scenario="home")
        wait_until(lambda: shadow.queries)
        assert rerank(client, backend="shadow", user_id="caller")["fallback"] is None
        settled(client, dropped=1)


def test_a_shadow_that_is_told_to_wait_rests_and_leaves_the_breaker_shut(tmp_path):
    limit = BackendError("slow down", transient=True, retry_after_s=50)
    shadow = Stub(failing(limit), max_attempts=3, breaker_failures=1, breaker_cooldown_s=0.001)
    with shadowed(tmp_path, shadow) as client:
        rerank(client, scenario="home")
        settled(client, failed=1)
        assert rerank(client, scenario="home")["warnings"] == []
        settled(client, dropped=1)
        assert (len(shadow.queries), metric(client, "breaker_open")) == (1, 0)


def test_a_busy_worker_drops_its_shadows(tmp_path, monkeypatch):
    monkeypatch.setattr(shadows, "BUSY_SHARE", 0)
    monkeypatch.setattr(shadows, "BUSY_WINDOW_S", 0)
    with shadowed(tmp_path, Stub(concurrency=16)) as client:
        for _ in range(4):
            rerank(client, scenario="home")
        settled(client, ranked=1, dropped=3)


def test_a_scenario_that_names_no_backend_stops_start_up():
    scenarios = {"home": {"split": {"main": 1, "mian": 1}}}
    problem = pytest.raises(ConfigError, match=r"scenarios\.home\.split\.mian")
    with problem, serve({"main": Stub()}, scenarios=scenarios):
        pass


def test_scenarios_reload_and_a_broken_edit_leaves_the_running_ones(tmp_path):
    config = tmp_path / "nextrank.toml"
    config.write_text('[scenarios.home]\nrules = { exclude = ["a"] }')
    with serve_process("--config", config, "--backends", "passthrough") as service:

        def edit(rules):
            config.write_text(f"[scenarios.home]\nrules = {rules}")
            service.process.send_signal(signal.SIGHUP)

        def first():
            return rerank(service.client, scenario="home")["results"][0]["id"]

        edit('{ exclud = ["b"] }')
        wait_until(lambda: "scenarios.home.rules.exclud" in service.log())
        assert first() == "b"
        edit('{ exclude = ["a", "b"] }')
        wait_until(lambda: first() == "c")
