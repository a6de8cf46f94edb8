"""Reads the times of a request, a case or a live event."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import contains, sub
from typing import Any

import numpy as np

from nextrank.arrays import Times

# An epoch's unit follows from its size: below the first bound, the year 5138, it counts seconds.
EPOCH_UNITS = ((1e11, 1), (1e14, 10**3), (1e17, 10**6), (1e20, 10**9))


def read_time(value: object) -> float | None:
    """Seconds since 1970, or None if it is no time.

    It takes ISO 8601, in UTC unless it names a zone, and epochs in s, ms, us or ns.
    """
    if isinstance(value, str):
        return _from_text(value.strip())
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, int | float) and not isinstance(value, bool):
        for bound, per_second in EPOCH_UNITS:
            if abs(value) < bound:
                return value / per_second
    return None


def read_times(values: Sequence[Any]) -> Times:
    """`read_time` of each, with NaN for None. A column in one spelling is read in bulk."""
    kinds = set(map(type, values))
    with suppress(ValueError, TypeError, OverflowError):
        if kinds <= {int, float}:
            return _from_epochs(np.array(values, np.float64))
        if kinds == {str} and all(map(contains, values, repeat(":"))):
            return np.fromiter(_from_iso(values), np.float64, len(values))
    return np.array(list(map(read_time, values)), np.float64)


def _from_epochs(epochs: Times) -> Times:
    bounds, per_second = zip(*EPOCH_UNITS, strict=True)
    units = np.array([*per_second, np.nan])[np.searchsorted(bounds, np.abs(epochs), "right")]
    seconds: Times = epochs / units
    return seconds


def _from_iso(texts: Sequence[str]) -> Iterable[float]:
    """Raises TypeError if only some name a zone."""
    moments = list(map(datetime.fromisoformat, texts))
    start = datetime(1970, 1, 1, tzinfo=moments[0].tzinfo and UTC)
    return map(timedelta.total_seconds, map(sub, moments, repeat(start)))


def _from_text(text: str) -> float | None:
    try:
        if text.removeprefix("-").replace(".", "", 1).isdecimal():
            return read_time(float(text))
        return read_time(datetime.fromisoformat(text.upper().removesuffix(" UTC")))
    except ValueError:
        return None
