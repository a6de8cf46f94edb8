"""Reads one time from a request, a case or a live event."""

from datetime import UTC, datetime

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


def _from_text(text: str) -> float | None:
    try:
        if text.removeprefix("-").replace(".", "", 1).isdecimal():
            return read_time(float(text))
        return read_time(datetime.fromisoformat(text.upper().removesuffix(" UTC")))
    except ValueError:
        return None
