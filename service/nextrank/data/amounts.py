"""Reads the quantities and the money of a file's events."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from nextrank.data.numbers import has_decimal_commas, is_ambiguous, read_numbers
from nextrank.data.table import Table
from nextrank.schema.columns import QUANTITY, VALUE
from nextrank.schema.event_types import BY_NAME, PURCHASE, RETURN, is_return
from nextrank.schema.events import EventLog
from nextrank.schema.items import ItemData
from nextrank.schema.values import MOST_QUANTITY, MOST_VALUE
from nextrank.schema.writes import MONEY_DIGITS, price_of
from nextrank.text.messages import counted

LIMITS = {"quantity": MOST_QUANTITY, "value": MOST_VALUE, "price": MOST_VALUE}


def settle_amounts(table: Table) -> None:
    """Leave `quantity` and `value` as sizes. A negative quantity makes its row a return."""
    texts = {role: table.rows[role].cast(pl.String) for role in LIMITS if role in table.rows}
    if not texts:
        return
    commas = any(map(has_decimal_commas, texts.values()))
    table.rows = table.rows.with_columns(
        _numbers(table, role, text, commas) for role, text in texts.items()
    )
    if "quantity" in texts:
        _retype_returns(table)
    absent = {role: pl.lit(None, pl.Float64) for role in LIMITS if role not in texts}
    rows = table.rows.with_columns(**absent)
    types = rows["event"] if "event" in rows else pl.repeat(None, len(rows), eager=True)
    meanings = [BY_NAME.of(name) for name in types.drop_nulls().unique()]
    undoes = types.cast(pl.String).is_in([m.name for m in meanings if m.negative]).fill_null(False)
    buys = types.cast(pl.String).is_in([m.name for m in meanings if m.is_purchase])
    quantity = pl.col("quantity").abs()
    value = pl.coalesce("value", quantity.fill_null(pl.when(buys).then(1)) * pl.col("price"))
    rows = rows.with_columns(quantity, value=pl.when(undoes).then(value.abs()).otherwise(value))
    if negative := (rows["value"] < 0).sum():
        table.report(f"left out the negative money of {counted(int(negative), 'row')} of no return")
    usable = pl.when(pl.col("value").is_between(0, MOST_VALUE)).then("value")
    table.rows = rows.with_columns(usable.round(MONEY_DIGITS)).drop("price")


def with_catalog_prices(log: EventLog, items: Mapping[str, ItemData]) -> EventLog:
    """Return the log with quantity times the catalog's price wherever an event has no value."""
    found = (
        price_of(item.attributes) if (item := items.get(key)) else None for key in log.item_ids
    )
    prices = np.array(list(found), np.float64)
    buys = np.array([bool(name) and BY_NAME.of(name).is_purchase for name in (*log.type_names, "")])
    if np.isnan(prices).all() or (log.amounts is None and not buys.any()):
        return log
    events = log.events
    amounts = np.full((len(events.items), 2), np.nan) if log.amounts is None else log.amounts.copy()
    is_one = np.isnan(amounts[:, QUANTITY]) & buys[events.types]
    values = (np.where(is_one, 1, amounts[:, QUANTITY]) * prices[events.items]).round(MONEY_DIGITS)
    lacking = np.isnan(amounts[:, VALUE]) & (values >= 0) & (values <= MOST_VALUE)
    amounts[lacking, VALUE] = values[lacking]
    return replace(log, amounts=amounts) if lacking.any() else log


def _numbers(table: Table, role: str, text: pl.Series, decimal_comma: bool) -> pl.Series:
    numbers = read_numbers(text, decimal_comma)
    numbers = numbers.set(numbers.abs() > LIMITS[role], None)
    if (unread := text.is_not_null() & numbers.is_null()).any():
        table.report(
            f"left out {counted(int(unread.sum()), 'value')} of {table.name(role)} that is no "
            f"number up to {LIMITS[role]:,.0f}, such as {table.example(role, unread)}"
        )
    if not decimal_comma and (unsure := is_ambiguous(text) & text.str.contains(",")).any():
        example, number = table.example(role, unsure), numbers.filter(unsure)[0]
        table.report(f"in {table.name(role)}, {example} is read as {number}, which may be wrong")
    return numbers.alias(role)


def _retype_returns(table: Table) -> None:
    negative = (table.rows["quantity"] < 0).fill_null(False)
    if not negative.any():
        return
    if "event" not in table.rows:
        table.rows = table.rows.with_columns(event=pl.lit(PURCHASE))
    types = table.rows["event"]
    said_so = types.is_in([name for name in types.drop_nulls().unique() if is_return(name)])
    if (retyped := negative & ~said_so.fill_null(False)).any():
        rows = counted(int(retyped.sum()), "row")
        table.report(f"a negative {table.name('quantity')} gives {rows} the type {RETURN!r}")
        table.rows = table.rows.with_columns(event=types.set(retyped, RETURN))
