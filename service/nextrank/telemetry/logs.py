"""Writes logs as JSON Lines to standard error. They hold no items, user ids or keys."""

import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

logger = logging.getLogger("nextrank")
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def log_request(its_id: str, fields: dict[str, Any]) -> None:
    """Write a request's line directly, as `logging` costs several times the write itself."""
    if logger.isEnabledFor(logging.INFO):
        try:
            sys.stderr.write(_line("info", "request", its_id, fields) + "\n")
        except OSError:  # a full disk must not cost callers their connections
            return


def log_crash(message: str, error: BaseException) -> None:
    """Log an exception's type and stack, but not its text, which may quote a request."""
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    logger.error(message, extra={"fields": {"exception": type(error).__name__, "stack": stack}})


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", {})
        if record.exc_info and record.exc_info[0]:
            fields = {**fields, "exception": record.exc_info[0].__name__}
        # A path from the command line may hold bytes that are not UTF-8.
        message = record.getMessage().strip().encode(errors="replace").decode()
        return _line(record.levelname.lower(), message, request_id.get(), fields)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Other libraries stay at warnings: below that, HTTP clients log URLs and bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("nextrank", "uvicorn.error"):
        logging.getLogger(name).setLevel(level.upper())


def _line(level: str, message: str, its_id: str | None, fields: dict[str, Any]) -> str:
    line = {"time": datetime.now(UTC), "level": level, "message": message}
    if its_id:
        line["request_id"] = its_id
    return orjson.dumps(line | fields).decode()
