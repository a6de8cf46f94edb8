"""Records each retraining run in a file beside the bundle, which the service reads."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, Field, TypeAdapter

from nextrank.bundle.manifest import Verdict
from nextrank.telemetry.metrics import Metrics

Outcome = Literal["running", "passed", "kept", "ungated", "refused", "failed", "killed"]
SHIPPED = ("passed", "kept", "ungated")
RUNS_KEPT = 100
HEARTBEAT_S, SILENT_FOR_S = 5, 120  # a run that stops touching the file counts as killed


class Run(BaseModel):
    """One retraining run. Times are seconds since 1970."""

    started_at: float
    ended_at: float | None = None
    outcome: Outcome = Field(
        "running", description="`kept`: the old network, with new tables, counters and items."
    )
    counts: dict[str, int] = Field({}, description="The events, items and cases that it had.")
    gate: Verdict | None = None
    error: str | None = Field(None, description="Why it failed.")
    bundle: str | None = Field(None, description="The version that it put in place.")


_RUNS = TypeAdapter(list[Run])


def records_of(bundle: Path) -> Path:
    """Return the records' path. It is outside the bundle, which a refused run must not touch."""
    bundle = bundle.resolve()
    return bundle.with_name(f"{bundle.name}.retrains.json")


def read_runs(bundle: Path) -> list[Run]:
    """Return the runs, oldest first. A file that cannot be read counts as empty."""
    path = records_of(bundle)
    try:
        runs, silent_s = _RUNS.validate_json(path.read_bytes()), time.time() - path.stat().st_mtime
    except (OSError, ValueError):
        return []
    return _with_killed(runs) if silent_s > SILENT_FOR_S else runs


def note_killed(bundle: Path) -> None:
    """Mark unfinished runs as killed. The caller must hold the bundle's claim to be sure."""
    if (runs := read_runs(bundle)) != (settled := _with_killed(runs)):
        _write(bundle, settled)


@contextmanager
def recording(bundle: Path) -> Iterator[Run]:
    """Yield a new run's record, which is stored at the start and again at the end."""
    run, ended = Run(started_at=time.time()), threading.Event()
    runs = [*_with_killed(read_runs(bundle)), run][-RUNS_KEPT:]

    def beat() -> None:
        while not ended.wait(HEARTBEAT_S):
            with suppress(OSError):
                os.utime(records_of(bundle))

    _write(bundle, runs)
    threading.Thread(target=beat, name="heartbeat", daemon=True).start()
    try:
        yield run
    finally:
        ended.set()
        run.ended_at = time.time()
        with suppress(OSError):  # on a full disk, the run's own error says more
            _write(bundle, runs)


def publish(runs: list[Run], metrics: Metrics) -> None:
    """Set the gauges that tell how retraining is going."""
    ended = [run for run in runs if run.outcome != "running"]
    shipped = [run.ended_at or 0 for run in runs if run.outcome in SHIPPED]

    def gauge(name: str, text: str, value: float, **labels: str) -> None:
        metrics.gauge(f"retrain_{name}", text, "livemax", *labels)(*labels.values()).set(value)

    gauge("running", "1 during a retrain.", bool(runs) and runs[-1].outcome == "running")
    gauge("shipped_at_seconds", "When one last put a bundle in place.", max(shipped, default=0))
    for outcome in get_args(Outcome)[1:]:
        is_last = bool(ended) and ended[-1].outcome == outcome
        gauge("last_outcome", "1 for how the last one ended.", is_last, outcome=outcome)


def _with_killed(runs: list[Run]) -> list[Run]:
    killed = {"outcome": "killed"}
    return [run.model_copy(update=killed) if run.outcome == "running" else run for run in runs]


def _write(bundle: Path, runs: list[Run]) -> None:
    path = records_of(bundle)
    draft = path.with_name(f".{path.name}")
    draft.write_bytes(_RUNS.dump_json(runs, indent=1))
    draft.replace(path)
