"""Reads dates that are written out, as nanoseconds since 1970.

The minutes and seconds are cut off and read as numbers. Few distinct hours remain, even in a log
of millions, so a slow parser that knows every spelling can read those.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache

import polars as pl
from dateutil import parser

from nextrank.errors import DataError

ORDERS = ("dmy", "mdy", "ymd")
Example = Callable[[pl.Series], str]  # names the first value where the mask holds

_PAST_THE_HOUR = r":[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?"
_NUMERIC = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)\.?(.*)")
# A zone's name beside its offset. dateutil would take GMT-0800 as eight hours ahead.
_NEEDLESS_ZONE = re.compile(r" ?[(\[].*[)\]]$|(GMT|UTC)(?=[+-]\d)|(?<=[+-]\d{4}) [A-Z]{3,5}$")
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def read_dates(text: pl.Series, example: Example, order: str | None = None) -> pl.Series:
    """Null where unreadable. Without an `order`, the values must show which comes first."""
    if text.str.contains(r"/[0-9]{4}:").any():  # web servers write 13/Jan/2024:10:00:00
        text = text.str.replace(r"(/[0-9]{4}):", "${1} ")
    hours = text.str.replace(_PAST_THE_HOUR, ":00")
    distinct = hours.drop_nulls().unique(maintain_order=True)
    if not distinct.str.contains(r"^\d\d?[./-] ?\d").any():
        order = ORDERS[0]  # it does not matter
    readings = {
        tried: pl.Series([_read(hour, tried) for hour in distinct], dtype=pl.Int64)
        for tried in ([order] if order else ORDERS)
    }
    _instant.cache_clear()

    def name(mask: pl.Series) -> str:
        return example(hours == distinct.filter(mask)[0])

    starts = readings[order or _evident_order(distinct, readings, name)]
    rest = text.str.extract(_PAST_THE_HOUR, 0)
    minutes = rest.str.slice(1, 2).cast(pl.Int64).fill_null(0)
    seconds = rest.str.slice(4).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    past = minutes * 60 * 10**9 + (seconds.fill_null(0) * 1e9).round().cast(pl.Int64, strict=False)
    past = past.set((minutes > 59) | (seconds.fill_null(0) > 61), None)
    return hours.replace_strict(distinct, starts, default=None, return_dtype=pl.Int64) + past


def order_in(date_format: str) -> str | None:
    """A format such as %d/%m/%Y gives only the order, so it serves with any clock after it."""
    found = re.fullmatch(r"%([dmy])[./-]%([dm])[./-]%([dyY])", date_format)
    order = "".join(found.groups()).lower() if found else None
    return order if order in ORDERS else None


def _evident_order(texts: pl.Series, readings: dict[str, pl.Series], example: Example) -> str:
    """Only a day past the twelfth tells the day from the month."""
    by_day, by_month, by_year = readings.values()
    only_day = by_day.is_not_null() & by_month.is_null()
    only_month = by_month.is_not_null() & by_day.is_null()
    if only_day.any() and only_month.any():
        raise DataError(
            f"{example(only_day)} has the day first, but {example(only_month)} the month. "
            "Write them alike, as 2024-01-31, or say which is right with --date-format."
        )
    order = "mdy" if only_month.any() else "dmy"
    rivals = [] if only_day.any() or only_month.any() else ["mdy"]
    if by_year.count() >= readings[order].count() and _span(by_year) <= _span(readings[order]):
        rivals.append("ymd")
    for rival in rivals:
        if (differ := readings[order] != readings[rival]).any():
            found = _NUMERIC.match(texts.filter(differ)[0])
            assert found
            year = "%Y" if len(found[4]) == 4 else "%y"
            codes = {"d": "%d", "m": "%m", "y": year}
            one, other = (found[2].join(map(codes.__getitem__, way)) for way in (order, rival))
            raise DataError(
                f"{example(differ)} could be read in two ways. "
                f"Say which with --date-format '{one}' or --date-format '{other}'."
            )
    return order


def _span(times: pl.Series) -> int:
    known = times.drop_nulls().sort()
    return int(known[-1] - known[0]) if len(known) else 0


def _read(text: str, order: str) -> int | None:
    if not (found := _NUMERIC.fullmatch(text)):
        return _instant(text)
    parts = dict(zip(order, (found[1], found[3], found[4]), strict=True))
    year = int(parts["y"])
    if len(parts["y"]) <= 2:
        year += 2000 if year < 69 else 1900
    try:
        day = _nanoseconds(datetime(year, int(parts["m"]), int(parts["d"])))
    except ValueError:
        return None
    clock = _instant("1970-01-01" + found[5])
    return None if day is None or clock is None else day + clock


@lru_cache(None)
def _instant(text: str) -> int | None:
    try:
        return _nanoseconds(datetime.fromisoformat(text))
    except ValueError:
        pass
    # Without a year of four digits, only 13-Jan-24 has one meaning.
    if len(text) > 80 or not re.search(r"\d{4}|^\d\d?[- ][A-Za-z]{3,9}[- ]\d\d\b", text):
        return None
    if not re.search(r"^\d{4}|\b[A-Za-z]{3,9}\.?[- /,]+\d\d?\b|\b\d\d?\w*[- /.]+[A-Za-z]{3}", text):
        return None
    text = _NEEDLESS_ZONE.sub("", text)
    try:
        # What the text leaves out comes from the default, so two defaults reveal it.
        one, other = (
            parser.parse(text, default=default, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        return _nanoseconds(one) if one == other else None
    except (ValueError, ArithmeticError, KeyError):
        return None


def _zone(name: str | None, offset: int | None) -> timezone:
    """A name that several zones share, such as CST or IST, makes the time unreadable."""
    return timezone(timedelta(seconds=_ZONES[name or "UTC"] * 3600 if offset is None else offset))


def _nanoseconds(moment: datetime) -> int | None:
    """None for placeholders such as 0001-01-01 and 9999-12-31."""
    if not 1678 < moment.year < 2261:
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(microseconds=1) * 1000
