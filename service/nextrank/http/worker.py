"""Prepares a worker process: shared metrics, enough open files and quick GIL switches."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import cast

from starlette.types import ASGIApp

from nextrank.http.connection import Handler
from nextrank.telemetry.logs import logger

SPARE_FILES = 256  # for models, the store and vendors
# While a thread does slow work, the event loop waits this long for the GIL, dozens of times a
# request. The default is 5 ms.
SWITCH_INTERVAL_S = 0.0001


def prepare_worker(make_app: Callable[[], ASGIApp], metrics_folder: Path) -> ASGIApp:
    app = make_app()
    pool = cast(Handler, app).pool
    pool.metrics.shared.join(metrics_folder)
    pool.most_connections = _make_room_for(pool.most_connections)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    return app


def _make_room_for(connections: int) -> int:
    """Raise the open-file limit as far as is allowed, and return how many connections fit."""
    if sys.platform == "win32":
        return connections
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + SPARE_FILES
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    if files < wanted:
        connections = max(files - SPARE_FILES, files // 2)
        logger.warning("Only %d files may be open, so `max_connections` is %d.", files, connections)
    return connections
