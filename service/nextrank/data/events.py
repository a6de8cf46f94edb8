"""Reads files of events."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from nextrank.data import names
from nextrank.data.cautions import cautions
from nextrank.data.columns import NONE, Column, counted, listed, places_of, plain_name, quoted
from nextrank.data.exported import exported_events
from nextrank.data.filters import RowFilter, keep_ratings, keep_types, keep_where
from nextrank.data.formats import as_sources, label_of, prefixed, read_tables
from nextrank.data.formats.unpacking import errors_naming
from nextrank.data.ids import check_ids
from nextrank.data.numbers import read_numbers
from nextrank.data.options import EventOptions, Report, Source, names_in, to_stderr
from nextrank.data.ordering import to_log
from nextrank.data.table import Table, TableSpec, join
from nextrank.data.time_columns import choose_time, may_hold_times
from nextrank.data.times import read_times
from nextrank.errors import DataError
from nextrank.schema.event_types import RETURN, is_return
from nextrank.schema.events import EventLog
from nextrank.schema.exports import is_exported

_DEFAULTS = EventOptions()
_MOST_TYPES = 200
_SESSION = Column("user", names.SESSION, nested=True)


def read_events(
    sources: Source | Sequence[Source],
    options: EventOptions = _DEFAULTS,
    report: Report = to_stderr,
) -> EventLog:
    where = [options.where] if isinstance(options.where, str) else options.where
    conditions = [RowFilter.parse(text) for text in where]
    if not (given := as_sources(sources)):
        raise DataError("No events were given.")
    exports = [Path(each).expanduser() for each in given if is_exported(each, "events")]
    tables = [_read_export(path, options, conditions, report) for path in exports]
    if files := [each for each in given if not is_exported(each, "events")]:
        tables.insert(0, _read_files(files, options, conditions, report))
    _check_times_alike(tables)
    table, rows = tables[0], pl.concat([each.rows for each in tables], how="diagonal_relaxed")
    if rows.is_empty():
        raise DataError(f"{label_of(given)}: has no usable events: every row was skipped.")
    log = to_log(rows, tie_seed=None if options.ties == "file" else options.seed or 0)
    if doubles := len(rows) - len(log.sequences.items):
        repeated = "the user's previous item" if log.times is None else "a user, item and time"
        table.report(f"skipped {counted(doubles, 'row')} repeating {repeated}, with the same type")
    for caution in cautions(log, table.chosen["user"][0]):
        table.report(caution)
    return log


def _read_files(
    sources: list[Source], options: EventOptions, conditions: list[RowFilter], report: Report
) -> Table:
    layout = _layout(options, conditions)
    tables, label = read_tables(sources, layout, report), label_of(sources)
    for table in tables:
        with errors_naming(table.label):
            _choose(table, layout.columns, conditions)
        passed_over = f"; passed over {listed(table.unused())}" * bool(table.unused())
        report(f"{table.label}: {table.describe_choice()}{passed_over}")
    _check_times_alike(tables)

    table = join(tables, label, prefixed(label, report))
    with errors_naming(label):
        for condition in conditions:
            keep_where(table, condition, options.date_format)
        check_ids(table, "user")
        check_ids(table, "item")
        _settle_types(table, options)
        if options.event_types:
            keep_types(table, names_in(options.event_types))
        if options.min_rating is not None:
            keep_ratings(table, options.min_rating)
        if "time" in table.chosen:
            read_times(table, options.date_format)
    return table


def _read_export(
    path: Path, options: EventOptions, conditions: list[RowFilter], report: Report
) -> Table:
    with errors_naming(str(path)):
        table = exported_events(path, conditions, prefixed(str(path), report))
        for condition in conditions:
            keep_where(table, condition, None)
        if options.event_types and "event" in table.chosen:
            keep_types(table, names_in(options.event_types))
    if options.time_column == NONE:
        table.rows = table.rows.sort("time", maintain_order=True).drop("time")
        del table.chosen["time"]
    return table


def _check_times_alike(tables: Sequence[Table]) -> None:
    timed = {"time" in table.chosen: table.label for table in tables}
    if len(timed) > 1:
        raise DataError(
            f"{timed[True]} has times and {timed[False]} has none, so their events cannot be put "
            f"in one order. Leave one out, or keep the files' order with --time-column {NONE}."
        )


def _layout(options: EventOptions, conditions: list[RowFilter]) -> TableSpec:
    needs_time = options.date_format is not None and options.time_column != NONE
    columns = [
        Column("user", names.USER, options.user_column, required=True, nested=True),
        Column("item", names.ITEM, options.item_column, required=True, nested=True),
        Column("time", names.TIME, options.time_column, needs_time, nested=True),
        Column("event", names.EVENT, options.event_column, required=bool(options.event_types)),
        Column("quantity", names.QUANTITY, options.quantity_column, nested=True),
    ]
    if options.min_rating is not None:
        columns.append(Column("rating", names.RATING, options.rating_column, required=True))
    elif options.rating_column:
        raise DataError("--rating-column needs --min-rating, the lowest rating to keep.")
    named = [name for column in columns for name in column.given_names()]
    named += [condition.column for condition in conditions]
    plain = set(map(plain_name, named))

    def keeps(name: str) -> bool:
        usual = any(column.tiers([name]) for column in columns)
        may_be_user = not options.user_column and bool(names.ID_LIKE.search(name))
        return usual or may_be_user or plain_name(name) in plain or may_hold_times(name)

    return TableSpec(
        columns,
        keeps,
        tuple(named),
        encoding=options.encoding,
        separator=options.separator,
        header=names_in(options.header),
        sheet=options.sheet,
    )


def _choose(table: Table, columns: Sequence[Column], conditions: list[RowFilter]) -> None:
    for column in sorted(columns, key=lambda column: column.role == "time"):
        if column.role == "time":  # last, since it looks at the columns that are left
            choose_time(table, column)
        elif column.role == "quantity" and not column.given:  # it is not worth stopping for
            for tier in column.tiers(table.header)[:1]:
                table.take("quantity", tier)
        elif column.given != NONE or column.required:
            table.choose(column)
    if table.chosen["user"] == table.chosen["item"]:
        raise DataError(f"--user-column and --item-column are both {table.name('user')}.")
    if not columns[0].given and _SESSION.tiers(table.chosen["user"]):
        _check_session(table)
    for condition in conditions:
        if not (places := places_of(condition.column, table.header)):
            name, header = quoted(condition.column), listed(table.header)
            raise DataError(f"--where names {name}, but the columns are {header}.")
        table.take(condition.role, places[:1])
    table.rows = table.roles()
    table.spread_lists("item")


def _check_session(table: Table) -> None:
    """An id that gathers a few sessions each may be the person."""
    sessions = table.rows["user"].n_unique()
    for at, name in enumerate(table.header):
        if name in table.unused() and table.is_filled(at) and names.ID_LIKE.search(name):
            pairs = table.rows.select("user", str(at)).drop_nulls().unique()
            groups = pairs[str(at)].n_unique()
            gathers = pairs["user"].n_unique() >= 0.99 * len(pairs) and groups < len(pairs)
            if gathers and groups >= sessions / 50 and not _SESSION.tiers([name]):
                raise DataError(
                    f"the user column could be {table.name('user')}, or {quoted(name)}, which "
                    "spans several of those. Choose one with --user-column NAME."
                )


def _settle_types(table: Table, options: EventOptions) -> None:
    """A negative quantity makes a row a return, whatever its type says."""
    asked_for = options.event_column or options.event_types
    if "event" in table.rows and not asked_for and table.rows["event"].n_unique() > _MOST_TYPES:
        table.report(f"{table.name('event')} has too many values to be the type, and is left out")
        table.rows = table.rows.drop("event")
    if "quantity" not in table.rows:
        return
    negative = (read_numbers(table.rows["quantity"].cast(pl.String)) < 0).fill_null(False)
    if not negative.any():
        return
    if "event" not in table.rows:
        table.rows = table.rows.with_columns(event=pl.lit("purchase"))
    types = table.rows["event"]
    said_so = types.is_in([name for name in types.drop_nulls().unique() if is_return(name)])
    if (retyped := negative & ~said_so.fill_null(False)).any():
        rows = counted(int(retyped.sum()), "row")
        table.report(f"a negative {table.name('quantity')} gives {rows} the type {RETURN!r}")
        table.rows = table.rows.with_columns(event=types.set(retyped, RETURN))
