"""Reads the times of a request, a case or a live event."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Times
from nextrank.numeric.compiled import compiled_brief, leaf

TIME_FORMATS = "ISO 8601, or an epoch in s, ms, us or ns."
# An epoch's unit follows from its size: below the first bound, the year 5138, it counts seconds.
EPOCH_UNITS = ((1e11, 1), (1e14, 10**3), (1e17, 10**6), (1e20, 10**9))
ISO_CLOCK = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?|$))(Z|[+-][\d:]+)?", re.ASCII
)
ZERO = ord("0")


def read_time(value: object) -> float | None:
    """Return the value as seconds since 1970, or None if it is not a time.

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
    """Apply `read_time` to each value, with NaN for None. A uniform column is read in bulk."""
    with suppress(ValueError, TypeError, OverflowError):
        if values and isinstance(values[0], str):
            return _from_one_spelling(values)
        if set(map(type, values)) <= {int, float}:
            return _from_epochs(np.fromiter(values, np.float64, len(values)))
    return np.array(list(map(read_time, values)), np.float64)


def _from_epochs(epochs: Times) -> Times:
    sizes = np.abs(epochs)
    if sizes.max() < EPOCH_UNITS[0][0]:
        return epochs
    bounds, per_second = zip(*EPOCH_UNITS, strict=True)
    seconds: Times = (
        epochs / np.array([*per_second, np.nan])[np.searchsorted(bounds, sizes, "right")]
    )
    return seconds


def _from_one_spelling(values: Sequence[str]) -> Times:
    """Parse ISO 8601 times that differ only in digits before the zone, or raise ValueError."""
    first, count, text = values[0], len(values), ("\n".join(values) + "\n").encode()
    if not (clock := ISO_CLOCK.fullmatch(first)) or len(text) != (len(first) + 1) * count:
        raise ValueError
    offset_s = (datetime.fromisoformat(first).utcoffset() or timedelta()).total_seconds()
    lines = np.frombuffer(text, np.uint8).reshape(count, -1)
    return _read_lines(lines, clock.end(1), offset_s)


@compiled_brief
def _read_lines(lines: NDArray[np.uint8], clock_width: int, offset_s: float) -> Times:
    """Parse lines of the first one's (valid) format to seconds. Raise ValueError at any other."""
    seconds = np.empty(len(lines))
    for at in range(lines.shape[1]):
        low, span, strays = lines[0, at], 0, False
        if at < clock_width and ZERO <= low <= ZERO + 9:
            low, span = np.uint8(ZERO), 9
        for line in range(len(lines)):
            strays |= bool(np.uint8(lines[line, at] - low) > span)
        if strays:
            raise ValueError
    for line in range(len(lines)):
        clock = lines[line, :clock_width]
        year, month, day = _number(clock, 0, 4), _number(clock, 5, 7), _number(clock, 8, 10)
        hour, minute = _number(clock, 11, 13), _number(clock, 14, 16)
        second = _number(clock, 17, 19)
        days = _days_before(year, month) + day - 1
        is_in_month = 1 <= day <= 28 or (day > 0 and days < _days_before(year, month + 1))
        is_date = year > 0 and 1 <= month <= 12 and is_in_month
        if not is_date or hour > 23 or minute > 59 or second > 59:
            raise ValueError
        whole = ((days * 24 + hour) * 60 + minute) * 60 + second
        seconds[line] = whole - offset_s + _number(clock, 20, 26) / 1e6
    return seconds


@leaf
def _number(clock: NDArray[np.uint8], start: int, stop: int) -> int:
    """Read these digits, with zeros for those past the end."""
    number = np.int64(0)
    for at in range(start, stop):
        number = 10 * number + (np.int64(clock[at]) - ZERO if at < len(clock) else 0)
    return int(number)


@leaf
def _days_before(year: int, month: int) -> int:
    """Return the days from 1970 to this month. Years start in March, to put the leap day last."""
    year, month = (year, month - 3) if month > 2 else (year - 1, month + 9)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


def _from_text(text: str) -> float | None:
    try:
        if ":" not in text and text.removeprefix("-").replace(".", "", 1).isdecimal():
            return read_time(float(text))
        return read_time(datetime.fromisoformat(text.upper().removesuffix(" UTC")))
    except ValueError:
        return None
