"""`serve --retrain-every`, with real processes."""

import os
import time

import psutil
import pytest

from nextrank.bundle import Bundle
from nextrank.errors import ConfigError
from nextrank.settings import load_settings
from nextrank.training.retraining import records
from nextrank.training.retraining.records import read_runs, recording, records_of
from nextrank.training.retraining.schedule import NICENESS, check_schedule
from tests.retraining.days import LATER, contents, send
from tests.support.server import serve_process, wait_until


def outcomes(bundle):
    return [run.outcome for run in read_runs(bundle)]


def make_due(bundle):
    """Record a last run that began long ago."""
    with recording(bundle) as run:
        run.started_at, run.outcome = 1, "ungated"


def has_claimed(process, bundle):
    try:
        return any(file.path.endswith(f".{bundle.name}.lock") for file in process.open_files())
    except psutil.Error:
        return False


@pytest.mark.slow
def test_two_replicas_retrain_once_and_clear_up_after_a_killed_run(bundle, state):
    flags = ["--bundle", bundle, "--state", state, "--backends", "fusion", "--retrain-every", "1h"]
    with recording(bundle) as run:  # so that none is due until both replicas serve
        run.outcome = "ungated"
    before = contents(bundle)
    with serve_process(*flags) as one, serve_process(*flags) as other:
        send(one.client, LATER[:10])
        make_due(bundle)
        wait_until(lambda: list(bundle.parent.glob(".shop.*/export/events.jsonl")), "the export")
        children = (c for each in (one, other) for c in psutil.Process(each.process.pid).children())
        [running] = [child for child in children if has_claimed(child, bundle)]
        assert running.nice() == NICENESS
        running.kill()
        killed = 'nextrank_retrain_last_outcome{outcome="killed"} 1.0'
        wait_until(lambda: killed in one.client.get("/metrics").text, "the metric")
        assert contents(bundle) == before
        assert not list(bundle.parent.glob(".shop.*/"))

        make_due(bundle)
        wait_until(lambda: outcomes(bundle)[-1] in ("passed", "kept"), "the run")
        version = Bundle(bundle).version
        for replica in (one, other):
            wait_until(lambda r=replica: version in r.client.get("/backends").text, "the swap")
        assert (one.log() + other.log()).count("Retrained.") == 1
    assert outcomes(bundle)[:-1] == ["ungated", "ungated", "killed", "ungated"]


def test_a_run_that_has_gone_silent_counts_as_killed(bundle, monkeypatch):
    monkeypatch.setattr(records, "HEARTBEAT_S", 3600)
    with recording(bundle):
        assert outcomes(bundle) == ["running"]
        os.utime(records_of(bundle), (0, time.time() - records.SILENT_FOR_S - 1))
        assert outcomes(bundle) == ["killed"]


@pytest.mark.parametrize(
    ("period", "seconds"), [("24h", 86_400), ("1.5 D", 129_600), ("90m", 5400)]
)
def test_a_period_has_a_unit(period, seconds):
    assert load_settings({"retrain_every": period}, {}).retrain_every == seconds


@pytest.mark.parametrize("period", ["24", "0h", "-1h", "daily", 24])
def test_a_bad_period_is_named(period):
    with pytest.raises(ConfigError, match="retrain_every"):
        load_settings({"retrain_every": period}, {})


def test_a_schedule_that_cannot_work_stops_start_up(bundle):
    with pytest.raises(ConfigError, match="needs --bundle and --state"):
        check_schedule(load_settings({"bundle": bundle, "retrain_every": "1h"}, {}))
