"""Reads times as nanoseconds since 1970, so that every spelling of an instant is one number."""

import time
from functools import partial

import polars as pl

from nextrank.data.dates import Example, order_in, read_dates
from nextrank.data.table import Table
from nextrank.errors import DataError
from nextrank.schema.values import NULLS

DAY = 86_400 * 10**9

_LARGEST = 2**63 - 1
_UNITS = (10**9, 10**6, 10**3, 1)  # seconds to nanoseconds
_LIKELY_SECONDS = (3 * 10**8, 42 * 10**8)  # 1979 to 2103
_PACKED_DIGITS = (8, 10, 12, 14)  # 20240131 to 20240131150400
_SERIALS = (29_221, 73_051)  # a spreadsheet's days, from 1980 to 2100
_SERIAL_OF_1970 = 25_569


def read_times(table: Table, date_format: str | None) -> None:
    """Replaces the `time` column with integers, and skips the rows that have none."""
    missing = pl.col("time").is_null()
    if table.rows["time"].dtype == pl.String:
        missing |= pl.col("time").is_in([*NULLS, "NaT"])
    table.skip(missing, f"with no {table.name('time')}")
    if table.rows.is_empty():
        return
    times, are_dates = _with_clock(table, date_format)
    unreadable = times.is_null()
    if unreadable.any():
        example = table.example("time", unreadable)
        # A few are stray rows. More mean another format, and skipping them would bend the log.
        if not _are_few(unreadable):
            raise DataError(
                f"{unreadable.sum():,} of {len(times):,} values of {table.name('time')} are not "
                f"readable times, such as {example}. Give their layout, as in --date-format "
                "'%d/%m/%y %H:%M', or choose another --time-column."
            )
        table.skip(unreadable, f"with an unreadable time, such as {example}")
    times = times.drop_nulls()
    future = times > time.time_ns() + DAY  # a day ahead may be a time zone
    if not are_dates:
        table.report(f"{table.name('time')} holds no dates, so its numbers only order the events")
    elif future.any() and _are_few(future) and future.sum() <= len(future) / 2:
        table.skip(future, f"dated in the future, such as {table.example('time', future)}")
        times = times.filter(~future)
    elif future.any():
        example = table.example("time", future)
        table.report(
            f"{future.sum():,} times lie in the future, such as {example}. Are they right?"
        )
    table.rows = table.rows.with_columns(time=times)


def _are_few(mask: pl.Series) -> bool:
    return not mask.all() and mask.sum() <= max(len(mask) / 10, 3)


def _with_clock(table: Table, date_format: str | None) -> tuple[pl.Series, bool]:
    values, example = table.rows["time"], partial(table.example, "time")
    if "clock" not in table.rows:
        return parse_times(values, date_format, example)
    clocks = table.rows["clock"]
    if date_format and ("%H" in date_format or "%I" in date_format):
        return parse_times((values + " " + clocks).fill_null(values), date_format, example)
    days, are_dates = parse_times(values, date_format, example)
    return days + read_dates("1970-01-01 " + clocks.fill_null("00:00"), example), are_dates


def parse_times(
    values: pl.Series, date_format: str | None, example: Example
) -> tuple[pl.Series, bool]:
    """The times, null where unreadable, and whether they are dates rather than mere steps."""
    if values.dtype != pl.String:
        return _nanoseconds(values), True
    if date_format and not order_in(date_format):
        return _with_format(values, date_format), True
    numbers = values.cast(pl.Int64, strict=False)
    if not numbers.has_nulls():
        return _from_numbers(numbers)
    if values.head(1000).str.contains(r"^\d(\.\d{1,5})?E\+\d\d$").all():
        raise DataError(
            f"a spreadsheet has rounded the times, as in {example(values.is_not_null())}, so they "
            "cannot order the events. Export them again, or choose another --time-column."
        )
    if values.head(1000).str.contains(r"^[\d,' \u00a0\u202f]+$|^\d{1,3}(\.\d{3}){2,}$").any():
        values = _without_grouping(values)
    numbers = values.cast(pl.Decimal(38, 9), strict=False)
    # Among dates, 20240131 or 0 is no count of seconds.
    mostly_numbers = numbers.count() > values.count() / 2
    epochs, are_dates = _from_numbers(numbers) if mostly_numbers else (_epochs(numbers), True)
    text = values.set(numbers.is_not_null(), None)
    return epochs.fill_null(read_dates(text, example, order_in(date_format or ""))), are_dates


def _without_grouping(values: pl.Series) -> pl.Series:
    """1,706,713,440 and 45321,5, as spreadsheets save them."""
    grouped = values.str.contains(r"^\d{1,3}([,.' \u00a0\u202f]\d{3}){2,}$").fill_null(False)
    plain = values.str.replace_all(r"\D", "").zip_with(grouped, values)
    return plain.str.replace(r"^(\d+),(\d+)$", "${1}.${2}")


def _from_numbers(numbers: pl.Series) -> tuple[pl.Series, bool]:
    """Epochs may mix units. Other numbers, such as steps, share one to keep their order."""
    if (packed := _packed_dates(numbers)) is not None:
        return packed, True
    if numbers.drop_nulls().is_between(*_SERIALS).all():
        seconds = (numbers.cast(pl.Float64) - _SERIAL_OF_1970) * 86_400
        return (seconds * 10).round().cast(pl.Int64) * 10**8, True
    epochs = _epochs(numbers)
    others = (epochs.is_null() & (numbers > 0)).sum()
    if not others:
        return epochs.fill_null(_scaled(numbers, 1)), epochs.count() > 0
    are_dates = others <= epochs.count() / 10
    sizes = numbers.drop_nulls().abs().sort()
    size = int(sizes[len(sizes) // 2 if are_dates else -1])
    unit = next((unit for unit in _UNITS if (size + 1) * unit <= _LARGEST), 1)
    scaled = _scaled(numbers.set(numbers.abs() > _LARGEST // unit, None), unit)
    return (epochs.fill_null(scaled) if are_dates else scaled), are_dates


def _packed_dates(numbers: pl.Series) -> pl.Series | None:
    for digits in _PACKED_DIGITS:
        # Ten digits could be seconds too, but from 1990 up those lie after the year 2033.
        first, last = (year * 10 ** (digits - 4) for year in (1990 if digits == 10 else 1900, 2100))
        fits = numbers.is_between(first, last).fill_null(False)
        if fits.sum() >= 0.9 * numbers.count():
            whole = numbers.set(~fits, None).cast(pl.Int64) * 10 ** (14 - digits)
            dates = _with_format(whole.cast(pl.String), "%Y%m%d%H%M%S")
            return dates if dates.count() >= 0.99 * int(fits.sum()) else None
    return None


def _epochs(numbers: pl.Series) -> pl.Series:
    epochs = pl.repeat(None, len(numbers), dtype=pl.Int64, eager=True)
    for unit in _UNITS:
        earliest, latest = (seconds * 10**9 // unit for seconds in _LIKELY_SECONDS)
        fits = numbers.is_between(earliest, latest)
        if fits.any():
            epochs = epochs.fill_null(_scaled(numbers.set(~fits, None), unit))
    return epochs


def _scaled(numbers: pl.Series, unit: int) -> pl.Series:
    if numbers.dtype.is_decimal():
        return (numbers.to_physical() // (10**9 // unit)).cast(pl.Int64, strict=False)
    return numbers * unit


def _with_format(text: pl.Series, layout: str) -> pl.Series:
    try:
        return _nanoseconds(text.str.to_datetime(layout, time_unit="us", strict=False))
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"--date-format {layout!r} cannot be used: {cause}") from None


def _nanoseconds(moments: pl.Series) -> pl.Series:
    """Null outside the years 1678 to 2261, which rules out placeholders and two-digit years."""
    microseconds = moments.dt.epoch("us")
    return microseconds.set(microseconds.abs() > _LARGEST // 1000, None) * 1000
