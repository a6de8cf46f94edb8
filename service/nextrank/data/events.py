"""Reads files of events."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from nextrank.data import names
from nextrank.data.amounts import settle_amounts
from nextrank.data.cautions import cautions
from nextrank.data.columns import NONE, Column, counted, listed, places_of, quoted
from nextrank.data.exported import exported_events, exported_logins
from nextrank.data.filters import RowFilter, keep_ratings, keep_types, keep_where
from nextrank.data.formats import as_sources, label_of, prefixed, read_tables
from nextrank.data.formats.unpacking import errors_naming
from nextrank.data.ids import check_ids, clean_ids
from nextrank.data.options import EventOptions, Report, Source, names_in, segment_types, to_stderr
from nextrank.data.ordering import to_log, with_orders_as_steps
from nextrank.data.people import (
    as_login_rows,
    check_session,
    choose_people,
    logins_of,
    settle_people,
)
from nextrank.data.segment import SegmentReader
from nextrank.data.segment_files import is_segment_export, read_segment_export
from nextrank.data.table import Table, TableSpec, join
from nextrank.data.time_columns import choose_time, may_hold_times
from nextrank.data.times import read_times
from nextrank.errors import DataError
from nextrank.schema.event_types import type_key
from nextrank.schema.events import EventLog
from nextrank.schema.exports import is_exported
from nextrank.schema.ids import NO_ORDERS
from nextrank.schema.spelling import plain_name
from nextrank.schema.writes import LONGEST_NAME, Profile

_DEFAULTS = EventOptions()
_MOST_TYPES = 200
_DETAILS = ("quantity", "value", "price", "order", "query")  # none is worth stopping for
# `--where` may name these on a Segment export.
_SEGMENT_COLUMNS = {"user": "user_id", "item": "product_id", "time": "timestamp", "event": "type"}


def read_events(
    sources: Source | Sequence[Source],
    options: EventOptions = _DEFAULTS,
    report: Report = to_stderr,
) -> EventLog:
    return read_events_and_traits(sources, options, report)[0]


def read_events_and_traits(
    sources: Source | Sequence[Source], options: EventOptions, report: Report
) -> tuple[EventLog, list[Profile]]:
    """Return the log, and the profiles that any Segment exports among the files hold."""
    where = [options.where] if isinstance(options.where, str) else options.where
    conditions = [RowFilter.parse(text) for text in where]
    if not (given := as_sources(sources)):
        raise DataError("No events were given.")
    exports = [Path(each).expanduser() for each in given if is_exported(each, "events")]
    others = [each for each in given if not is_exported(each, "events")]
    is_segment = [is_segment_export(each, options) for each in others]
    parts = [_read_export(path, options, conditions, report) for path in exports]
    profiles: list[Profile] = []
    if segments := [each for each, is_so in zip(others, is_segment, strict=True) if is_so]:
        table, profiles = _read_segment(segments, options, conditions, report)
        parts.insert(0, (table, logins_of(profiles)))
    if files := [each for each, is_so in zip(others, is_segment, strict=True) if not is_so]:
        parts.insert(0, _read_files(files, options, conditions, report))
    tables, logins = zip(*parts, strict=True)
    _check_times_alike(tables)
    table, rows = tables[0], pl.concat([each.rows for each in tables], how="diagonal_relaxed")
    if rows.is_empty():
        raise DataError(f"{label_of(given)}: has no usable events: every row was skipped.")
    if "time" not in rows and "order" in rows and options.time_column != NONE:
        rows = with_orders_as_steps(rows) if rows["order"].count() else rows
    seed = None if options.ties == "file" else options.seed or 0
    log = to_log(_with_one_spelling(rows, table.report), tie_seed=seed)
    log = replace(log, logins=as_login_rows(logins))
    if doubles := len(rows) - len(log.sequences.items):
        repeated = "the row before" if log.times is None else "a user, item and time"
        added = "; those that differ in quantity or value add up" * (log.amounts is not None)
        doubled = counted(doubles, "row")
        table.report(f"skipped {doubled} repeating {repeated}, with the same type{added}")
    for caution in cautions(log, table.chosen["user"][0]):
        table.report(caution)
    return log, profiles


def _read_files(
    sources: list[Source], options: EventOptions, conditions: list[RowFilter], report: Report
) -> tuple[Table, pl.DataFrame]:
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
        logins = settle_people(table, options.date_format)
        check_ids(table, "item")
        _settle_details(table, options)
        if options.event_types:
            keep_types(table, names_in(options.event_types))
        if options.min_rating is not None:
            keep_ratings(table, options.min_rating)
        if "time" in table.chosen:
            read_times(table, options.date_format)
    return table, logins


def _read_segment(
    sources: list[Source], options: EventOptions, conditions: list[RowFilter], report: Report
) -> tuple[Table, list[Profile]]:
    table, profiles = read_segment_export(sources, label := label_of(sources), options, report)
    columns = _SEGMENT_COLUMNS | {role: role for role in ("quantity", "value", "query")}
    roles, header = list(columns), list(columns.values())
    with errors_naming(label):
        for condition in conditions:
            if not (places := places_of(condition.column.rpartition(".")[2], header)):
                raise DataError(
                    f"--where names {quoted(condition.column)}, but Segment's messages are read "
                    f"as {listed(header)}. --item-column reads the file as a table."
                )
            values = pl.col(role := roles[places[0]])
            values = values.cast(pl.Datetime("ns")) if role == "time" else values.cast(pl.String)
            table.rows = table.rows.with_columns(values.alias(condition.role))
            keep_where(table, condition, None)
            if role == "time" and condition.sign.startswith("<"):
                until = table.rows["time"].max()
                profiles = [each for each in profiles if each.time * 1e9 <= until]  # type: ignore[operator]
        if asked := names_in(options.event_types):
            reader = SegmentReader(segment_types(options.segment_events))
            keep_types(table, [reader.type_of(name) or name for name in asked])
    return table, profiles


def _read_export(
    path: Path, options: EventOptions, conditions: list[RowFilter], report: Report
) -> tuple[Table, pl.DataFrame]:
    with errors_naming(str(path)):
        table = exported_events(path, conditions, prefixed(str(path), report))
        for condition in conditions:
            keep_where(table, condition, None)
        if options.event_types and "event" in table.chosen:
            keep_types(table, names_in(options.event_types))
    if options.time_column == NONE:
        table.rows = table.rows.sort("time", maintain_order=True).drop("time")
        del table.chosen["time"]
    return table, logins_of(exported_logins(path))


def _check_times_alike(tables: Sequence[Table]) -> None:
    timed = {"time" in table.chosen: table.label for table in tables}
    if len(timed) > 1:
        raise DataError(
            f"{timed[True]} has times and {timed[False]} has none, so their events cannot be put "
            f"in one order. Leave one out, or keep the files' order with --time-column {NONE}."
        )


def _layout(options: EventOptions, conditions: list[RowFilter]) -> TableSpec:
    needs_time = options.date_format is not None and options.time_column != NONE
    has_visitors = options.anonymous_column not in (None, NONE)
    columns = [
        Column("user", names.USER, options.user_column, not has_visitors, nested=True),
        Column("anonymous", names.ANONYMOUS, options.anonymous_column, nested=True),
        Column("item", names.ITEM, options.item_column, required=True, nested=True),
        Column("time", names.TIME, options.time_column, needs_time, nested=True),
        Column("event", names.EVENT, options.event_column, required=bool(options.event_types)),
        Column("quantity", names.QUANTITY, options.quantity_column, nested=True),
        Column("value", names.VALUE, options.value_column, nested=True),
        Column("price", names.PRICE, options.price_column, nested=True),
        Column("order", names.ORDER, options.order_column, nested=True),
        Column("query", names.QUERY, options.query_column, nested=True),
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
    user, visitor, *others = columns
    choose_people(table, user, visitor)
    for column in sorted(others, key=lambda column: column.role == "time"):
        if column.role == "time":  # last, since it looks at the columns that are left
            choose_time(table, column)
        elif column.role in _DETAILS and not column.given:
            _find_detail(table, column)
        elif column.given != NONE or column.required:
            table.choose(column)
    if table.chosen.get("user") == table.chosen["item"]:
        raise DataError(f"--user-column and --item-column are both {table.name('user')}.")
    if not user.given:
        check_session(table)
    for condition in conditions:
        if not (places := places_of(condition.column, table.header)):
            name, header = quoted(condition.column), listed(table.header)
            raise DataError(f"--where names {name}, but the columns are {header}.")
        table.take(condition.role, places[:1])
    table.rows = table.roles()
    table.spread_lists("item")


def _find_detail(table: Table, column: Column) -> None:
    """Money must stand beside the item: above a list of items, it is the whole order's."""
    parent = table.chosen["item"][0].rpartition(".")[0]
    is_listed = not parent and (table.rows["item"].cast(pl.String).str.starts_with("[")).any()

    def fits(at: int) -> bool:
        name = table.header[at]
        is_beside = name.rpartition(".")[0] == parent and not (is_listed and column.role == "value")
        is_free = name in table.unused() and table.is_filled(at)
        return is_free and (is_beside or column.role not in ("value", "price"))

    tiers = (list(filter(fits, tier)) for tier in column.tiers(table.header))
    if places := next(filter(None, tiers), None):
        table.take(column.role, places)


def _settle_details(table: Table, options: EventOptions) -> None:
    asked_for = options.event_column or options.event_types
    if "event" in table.rows and not asked_for and table.rows["event"].n_unique() > _MOST_TYPES:
        table.report(f"{table.name('event')} has too many values to be the type, and is left out")
        table.rows = table.rows.drop("event")
    settle_amounts(table)
    if "order" in table.rows:
        clean_ids(table, "order")
        table.rows = table.rows.with_columns(pl.col("order").replace(list(NO_ORDERS), None))
    if "query" in table.rows:
        queries = pl.col("query").cast(pl.String).str.slice(0, LONGEST_NAME)
        table.rows = table.rows.with_columns(queries)


def _with_one_spelling(rows: pl.DataFrame, report: Report) -> pl.DataFrame:
    """Give the types that differ only in case or punctuation their commonest spelling."""
    if "event" not in rows:
        return rows
    counts = rows["event"].drop_nulls().value_counts().sort("count", "event", descending=True)
    usual: dict[str, str] = {}
    meant = {name: usual.setdefault(type_key(name), name) for name in counts["event"]}
    if others := {name: spelling for name, spelling in meant.items() if name != spelling}:
        report(f"reading the types {listed(list(others))} as {listed(list(others.values()))}")
        return rows.with_columns(pl.col("event").replace(others))
    return rows
