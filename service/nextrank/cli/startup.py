"""Makes a worker's app from the settings."""

import gc
import sys
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE

from nextrank.api.app import create_app
from nextrank.backends.base import Backend
from nextrank.engine.loading import load_engine, tune_process
from nextrank.errors import NextrankError
from nextrank.http.supervisor import interruptible, stop_with_supervisor
from nextrank.settings import Settings, api_keys, load_settings
from nextrank.telemetry.logs import configure_logging, logger
from nextrank.telemetry.metrics import Metrics


def build_app(settings: Settings, keys: Sequence[str], ready: Mapping[str, Backend]) -> ASGIApp:
    metrics = Metrics()
    engine = load_engine(settings, metrics, ready)
    resources = engine.resources
    loaded = {
        "default": engine.default,
        "backends": list(engine.backends),
        "bundle": resources.bundle.version if resources.bundle else None,
        "items": len(resources.catalog),
    }
    logger.info("Loaded.", extra={"fields": loaded})
    return create_app(engine, settings, metrics, keys)


def start_worker(flags: Mapping[str, Any]) -> ASGIApp:
    """Load a worker's app. It reads the settings again, so SIGHUP shows the TOML file's changes."""
    stop_with_supervisor()
    gc.set_threshold(10_000)  # `tune_process` comes too late for the loading itself
    configure_logging("info")
    try:
        settings = load_settings(flags)
        configure_logging(settings.log_level)
        with interruptible():
            app = build_app(settings, api_keys(), {})
    except Exception as error:
        expected = isinstance(error, NextrankError | OSError)
        details = {} if expected else {"traceback": traceback.format_exc()}
        logger.error("Cannot start: %s", error, extra={"fields": details})
        sys.exit(STARTUP_FAILURE)  # any other status makes the supervisor try again for ever
    tune_process()
    return app
