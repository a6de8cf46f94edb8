"""Progress bars, which a caller in Python can turn off."""

from contextvars import ContextVar
from typing import Never

from tqdm import tqdm

shows_progress = ContextVar("shows_progress", default=True)


def progress(label: str, total: int, unit: str) -> "tqdm[Never]":
    return tqdm(total=total, desc=label, unit=unit, disable=not shows_progress.get())
