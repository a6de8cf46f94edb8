"""Reads a file of events."""

import re
from pathlib import Path

import polars as pl

from nextrank.data import columns as names
from nextrank.data.columns import Column, listed, plain_name
from nextrank.data.formats import errors_naming, read_table
from nextrank.data.ids import check_ids
from nextrank.data.options import EventOptions, Report, to_stderr
from nextrank.data.ordering import to_log
from nextrank.data.table import Table
from nextrank.data.times import read_times
from nextrank.errors import DataError
from nextrank.schema.events import EventLog

NO_TIME = "none"

_DEFAULTS = EventOptions()
_TIME_LIKE = re.compile(
    r"(?i:(?<![a-z])(date|time(?!s(?!tamp)|.?zone)|epoch)|[_ ](at|on|ts)$)|Date|Time$|At$"
)


def read_events(
    path: Path, options: EventOptions = _DEFAULTS, report: Report = to_stderr
) -> EventLog:
    with errors_naming(path):
        table = read_table(path, _columns(options), options, report)
        _check_roles(table, options)
        check_ids(table, "user")
        check_ids(table, "item")
        if options.event_types:
            _keep_types(table, options.event_types)
        if options.min_rating is not None:
            _keep_ratings(table, options.min_rating)
        if "time" in table.chosen:
            _add_clock(table)
            read_times(table, options.date_format)
        if table.rows.is_empty():
            raise DataError("has no usable events: every row was skipped.")
        return to_log(table.rows, tie_seed=options.seed if options.ties == "hash" else None)


def _columns(options: EventOptions) -> list[Column]:
    columns = [
        Column("user", names.USER_NAMES, options.user_column, required=True),
        Column("item", names.ITEM_NAMES, options.item_column, required=True),
    ]
    if options.time_column != NO_TIME:
        required = options.date_format is not None
        columns.append(Column("time", names.TIME_NAMES, options.time_column, required))
    if options.time_column is None:
        columns.append(Column("clock", names.CLOCK_NAMES))
    if options.event_types:
        columns.append(Column("event", names.EVENT_NAMES, options.event_column, required=True))
    elif options.event_column:
        raise DataError("--event-column needs --event-types, the values to keep.")
    if options.min_rating is not None:
        columns.append(Column("rating", names.RATING_NAMES, options.rating_column, required=True))
    elif options.rating_column:
        raise DataError("--rating-column needs --min-rating, the lowest rating to keep.")
    return columns


def _check_roles(table: Table, options: EventOptions) -> None:
    if table.chosen["user"] == table.chosen["item"]:
        raise DataError(f"--user-column and --item-column are both {table.name('user')}.")
    if "time" in table.chosen or options.time_column == NO_TIME:
        return
    unused = [name for at, name in enumerate(table.header) if at not in table.chosen.values()]
    if likely := [name for name in unused if _TIME_LIKE.search(name)]:
        raise DataError(
            f"{listed(likely)} may hold the events' times. Name the column with --time-column, "
            f"or keep the file's order with --time-column {NO_TIME}."
        )
    if any(unused):
        table.report(
            f"no time column among {listed(unused)}, so rows are taken as oldest first; "
            "--time-column names one"
        )


def _add_clock(table: Table) -> None:
    """Spreadsheets often have the date in one column and the time of day in another."""
    if table.chosen.get("clock", table.chosen["time"]) == table.chosen["time"]:
        return
    if table.rows["clock"].count() and not table.rows["clock"].str.contains(r"^\d?\d:\d\d").mean():
        rivals = [table.header[table.chosen[role]] for role in ("time", "clock")]
        raise DataError(Column("time", names.TIME_NAMES).ambiguity(rivals))
    date = pl.col("time").cast(pl.String)
    is_whole = date.str.contains(r":|^\d+(\.\d+)?$")
    joined = (date + " " + pl.col("clock")).fill_null(date)
    table.rows = table.rows.with_columns(time=pl.when(is_whole).then(date).otherwise(joined))


def _keep_types(table: Table, event_types: tuple[str, ...]) -> None:
    table.skip(pl.col("event").is_null(), f"with no {table.name('event')}")
    present = table.rows["event"].unique().sort().to_list()
    keys = {name: plain_name(name) or name for name in (*present, *event_types)}
    wanted = {keys[name] for name in event_types}
    kept = [name for name in present if keys[name] in wanted]
    if absent := [name for name in event_types if keys[name] not in map(keys.get, kept)]:
        holds = listed(present)
        problem = f"--event-types has {listed(absent)}, but {table.name('event')} holds {holds}"
        if not kept:
            raise DataError(problem + ".")
        table.report(problem)
    others = [name for name in present if keys[name] not in wanted]
    flag = f"--event-types, leaving out {listed(others)}," if others else "--event-types"
    _keep(table, pl.col("event").is_in(kept), flag)


def _keep_ratings(table: Table, lowest: float) -> None:
    rating = pl.col("rating").str.replace(",", ".").cast(pl.Float64, strict=False)
    table.skip(~rating.is_finite().fill_null(False), f"with no number in {table.name('rating')}")
    _keep(table, rating >= lowest, "--min-rating")


def _keep(table: Table, wanted: pl.Expr, flag: str) -> None:
    before = len(table.rows)
    table.rows = table.rows.filter(wanted)
    if before and table.rows.is_empty():
        raise DataError(f"{flag} keeps none of its {before:,} events.")
    table.report(f"{flag} keeps {len(table.rows):,} of {before:,} events")
