"""Carries out one retraining run: it exports, trains, gates and swaps the bundle."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from nextrank.bundle import Bundle
from nextrank.bundle.reading import read_manifest
from nextrank.bundle.swapping import claim
from nextrank.bundle.writing import bundle_in
from nextrank.data.formats import as_sources
from nextrank.data.options import names_in
from nextrank.errors import GateError, NextrankError
from nextrank.experiments.reloading import ask_for_reload
from nextrank.live import checkpoints
from nextrank.live.export import export
from nextrank.live.stores.base import StoreError
from nextrank.settings import Settings
from nextrank.training.flags import Training
from nextrank.training.retraining.records import Run, read_runs, recording
from nextrank.training.run import fill

COUNTS = ("events", "live_events", "items", "cases", "cases_with_targets")


def retrain_once(settings: Settings, training: Training, unless_within_s: float = 0) -> Run | None:
    """Retrain the bundle that `settings` names, and have the services on it reload.

    `training` holds the flags, and any further cases. Returns None if another run began within
    `unless_within_s`, as happens when several replicas keep one schedule.
    """
    destination, report = Path(training.out).resolve(), training.report
    read_manifest(destination)
    with claim(destination) as work:
        runs = read_runs(destination)
        if runs and time.time() - runs[-1].started_at < unless_within_s:
            return None
        with recording(destination) as run, _noting_failure(run):
            report("Exporting the bundle's events and the live state.")
            files, types = work / "export", names_in(training.target_types)
            counts = export(settings, files, report, target_types=types, keeps_deleted=True)
            run.counts = {name: counts[name] for name in COUNTS}
            training = replace(
                training,
                events=files / "events.jsonl",
                users=files / "users.jsonl",
                items=files / "items.jsonl",
                cases=[files / "cases.jsonl", *as_sources(training.cases or ())],
                report=lambda message: report(message.replace(f"{files}{os.sep}", "")),
            )
            with bundle_in(work, destination) as bundle:
                run.gate = fill(bundle, training, Bundle(destination), is_own_export=True).gate
            run.outcome = run.gate.outcome if run.gate else "ungated"
            run.bundle = Bundle(destination).version
    try:
        with suppress(StoreError):  # then the workers count for themselves
            checkpoints.save_first(str(settings.state), Bundle(destination))
    finally:
        ask_for_reload(destination)
    return run


@contextmanager
def _noting_failure(run: Run) -> Iterator[None]:
    try:
        yield
    except GateError as refusal:
        run.outcome, run.gate = "refused", refusal.verdict
        raise
    except Exception as error:
        # The text of an unexpected error may quote a user's data.
        is_safe = isinstance(error, NextrankError | OSError)
        run.outcome, run.error = "failed", str(error) if is_safe else type(error).__name__
        raise
    except BaseException:
        run.outcome = "killed"
        raise
