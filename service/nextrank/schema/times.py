"""Reads the times of a request, a case or a live event."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from nextrank.arrays import Times

# An epoch's unit follows from its size: below the first bound, the year 5138, it counts seconds.
EPOCH_UNITS = ((1e11, 1), (1e14, 10**3), (1e17, 10**6), (1e20, 10**9))
ISO_CLOCK = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?|$))(Z|[+-][\d:]+)?"
)
DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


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
    with suppress(ValueError, TypeError, OverflowError):
        if values and isinstance(values[0], str):
            return _from_one_layout(values)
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


def _from_one_layout(texts: Sequence[str]) -> Times:
    """Raises ValueError unless they are ISO 8601, and differ only in the digits before the zone."""
    first, joined = ISO_CLOCK.fullmatch(texts[0]), ("\n".join(texts) + "\n").encode()
    shape = f"{texts[0]}\n".encode().translate(DIGITS_AS_ZERO)
    if not first or joined.translate(DIGITS_AS_ZERO) != shape * len(texts):
        raise ValueError
    width = first.end(1)
    lines = np.frombuffer(joined, [("clock", f"S{width}"), ("zone", f"S{len(shape) - width}")])
    if (lines["zone"] != lines["zone"][0]).any():
        raise ValueError
    offset_s = (datetime.fromisoformat(texts[0]).utcoffset() or timedelta()).total_seconds()
    seconds: Times = lines["clock"].astype("datetime64[us]").astype(np.int64) / 1e6 - offset_s
    return seconds


def _from_text(text: str) -> float | None:
    try:
        if ":" not in text and text.removeprefix("-").replace(".", "", 1).isdecimal():
            return read_time(float(text))
        return read_time(datetime.fromisoformat(text.upper().removesuffix(" UTC")))
    except ValueError:
        return None
