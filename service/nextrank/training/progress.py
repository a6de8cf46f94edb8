"""Draws progress bars, which a caller in Python can turn off."""

import sys
from contextvars import ContextVar
from typing import Never

from tqdm import tqdm

shows_progress = ContextVar("shows_progress", default=True)


def progress(label: str, total: int, unit: str) -> "tqdm[Never]":
    interval = 0.1 if sys.stderr.isatty() else 30  # a log file keeps every redraw
    hidden = not shows_progress.get()
    return tqdm(total=total, desc=label, unit=unit, mininterval=interval, disable=hidden)
