"""Lets another process or machine ask for a reload: it touches a file in the bundle's folder."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nextrank.errors import ConfigError
from nextrank.settings import Settings

RELOAD = "RELOAD"
POLL_S = 1.0


def ask_for_reload(bundle: Path) -> None:
    (bundle / RELOAD).touch()


def watch_for_reload(read_settings: Callable[[], Settings]) -> None:
    """Called in the supervisor. The settings are read anew, as they may name other bundles."""
    if hasattr(signal, "SIGHUP"):
        threading.Thread(target=_watch, args=(read_settings,), daemon=True).start()


def _watch(read_settings: Callable[[], Settings]) -> None:
    settings = read_settings()
    seen = _asked_at(settings)
    while True:
        time.sleep(POLL_S)
        with suppress(ConfigError):  # the worker that reads a broken edit reports it
            settings = read_settings()
        asked = _asked_at(settings)
        if any(moment > seen.get(bundle, moment) for bundle, moment in asked.items()):
            os.kill(os.getpid(), signal.SIGHUP)
        # The file is missing for an instant while its bundle is replaced.
        seen = {bundle: max(moment, seen.get(bundle, 0)) for bundle, moment in asked.items()}


def _asked_at(settings: Settings) -> dict[str, float]:
    named = [settings.bundle, *(table.get("bundle") for table in settings.backends.values())]
    moments = dict.fromkeys((str(bundle) for bundle in named if bundle), 0.0)
    for bundle in moments:
        with suppress(OSError, ValueError):
            moments[bundle] = Path(bundle, RELOAD).stat().st_mtime
    return moments
