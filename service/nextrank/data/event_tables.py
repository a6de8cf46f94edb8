"""Finds the columns of ordinary tables of events, and reads their values."""

from collections.abc import Sequence

import polars as pl

from nextrank.data import names
from nextrank.data.amounts import settle_amounts
from nextrank.data.columns import NONE, Column, listed, places_of, quoted
from nextrank.data.filters import RowFilter, keep_ratings, keep_types, keep_where
from nextrank.data.formats import label_of, prefixed, read_tables
from nextrank.data.formats.unpacking import errors_naming
from nextrank.data.ids import check_ids, clean_ids
from nextrank.data.options import EventOptions, Report, Source, names_in
from nextrank.data.people import (
    check_session,
    choose_people,
    settle_people,
)
from nextrank.data.table import Table, TableSpec, join
from nextrank.data.time_columns import choose_time, may_hold_times
from nextrank.data.times import read_times
from nextrank.errors import DataError
from nextrank.schema.ids import NO_ORDERS
from nextrank.schema.spelling import plain_name
from nextrank.schema.writes import LONGEST_NAME

_MOST_TYPES = 200
_DETAILS = ("quantity", "value", "price", "order", "query")  # none is worth stopping for


def read_event_tables(
    sources: list[Source], options: EventOptions, conditions: list[RowFilter], report: Report
) -> tuple[Table, pl.DataFrame]:
    layout = _layout(options, conditions)
    tables, label = read_tables(sources, layout, report), label_of(sources)
    for table in tables:
        with errors_naming(table.label):
            _choose(table, layout.columns, conditions)
        passed_over = f"; passed over {listed(table.unused())}" * bool(table.unused())
        report(f"{table.label}: {table.describe_choice()}{passed_over}")
    check_times_alike(tables)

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


def check_times_alike(tables: Sequence[Table]) -> None:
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
