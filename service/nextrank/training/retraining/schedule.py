"""`serve --retrain-every`: the supervisor starts each run in a process of its own."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from nextrank.bundle.reading import read_manifest
from nextrank.bundle.swapping import BUSY, claim
from nextrank.bundle.users import NAMES, USERS
from nextrank.errors import ConfigError, NextrankError
from nextrank.settings import Settings
from nextrank.telemetry.logs import configure_logging, log_crash, logger
from nextrank.training.retraining.records import note_killed, read_runs

POLL_S = 1.0
RETRY_S = 300  # after a run that left no record, as when another command held the bundle
NICENESS = 19


def check_schedule(settings: Settings) -> None:
    """Raise ConfigError at start-up for what would otherwise fail the first night."""
    if settings.retrain_every is None:
        return
    if settings.bundle is None or settings.state is None:
        raise ConfigError("--retrain-every needs --bundle and --state.")
    read_manifest(settings.bundle)
    if not (settings.bundle / USERS / NAMES).is_file():
        raise ConfigError(f"--retrain-every needs {settings.bundle / USERS}, which has its events.")
    if not os.access(parent := settings.bundle.resolve().parent, os.W_OK):
        raise ConfigError(f"--retrain-every needs {parent} to be writable, to swap the bundle.")
    if missing := [name for name in ("torch", "polars") if not find_spec(name)]:
        raise ConfigError(f"--retrain-every needs {' and '.join(missing)}. Use the full image.")


def keep_retraining(read_settings: Callable[[], Settings], prepare: Callable[[], None]) -> None:
    """Start the schedule's thread. Each run's process calls `prepare` first."""
    threading.Thread(
        target=_watch, args=(read_settings, prepare), name="schedule", daemon=True
    ).start()


def _watch(read_settings: Callable[[], Settings], prepare: Callable[[], None]) -> None:
    while True:
        time.sleep(POLL_S)
        with suppress(NextrankError, OSError):  # the settings may be broken, or a swap under way
            settings = read_settings()
            bundle, every_s = settings.bundle, settings.retrain_every
            if bundle and every_s and time.time() >= (last := _last_run(bundle)) + every_s:
                _run_apart(settings, bundle, prepare)
                if _last_run(bundle) == last:
                    time.sleep(min(RETRY_S, every_s))


def _last_run(bundle: Path) -> float:
    """Return when the last run began, so that restarts and replicas keep to one schedule."""
    started = (run.started_at for run in read_runs(bundle)[-1:])
    return next(started, None) or read_manifest(bundle).trained_at or 0


def _run_apart(settings: Settings, bundle: Path, prepare: Callable[[], None]) -> None:
    context = multiprocessing.get_context("spawn")
    process = context.Process(
        target=_retrain, args=(settings, prepare), name="retrain", daemon=True
    )
    process.start()
    process.join()
    if process.exitcode and process.exitcode < 0:
        logger.error("Retraining was killed by signal %d. Is memory short?", -process.exitcode)
        with claim(bundle.resolve()):  # claiming clears up the killed run's files
            note_killed(bundle)


def _retrain(settings: Settings, prepare: Callable[[], None]) -> None:
    os.nice(NICENESS)
    # By default this signal skips clean-up, and leaves an export with users' events behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload may be sent to the whole group
    configure_logging(settings.log_level)
    prepare()

    from nextrank.training.progress import shows_progress
    from nextrank.training.retraining.options import Retraining
    from nextrank.training.retraining.run import retrain_once

    shows_progress.set(False)
    try:
        # Reports on the data quote ids, which the service's log must not hold.
        training = Retraining(report=_log_the_gates).training(settings)
        if run := retrain_once(settings, training, settings.retrain_every or 0):
            logger.info(
                "Retrained.", extra={"fields": {"outcome": run.outcome, "bundle": run.bundle}}
            )
    except (NextrankError, OSError) as error:
        if getattr(error, "code", None) != BUSY:  # BUSY means that another replica is retraining
            logger.error("Retraining left the bundle as it was: %s", error)
    except Exception as error:
        log_crash("Retraining failed.", error)


def _log_the_gates(message: str) -> None:
    if message.startswith("Gate"):
        logger.info("%s", message)
