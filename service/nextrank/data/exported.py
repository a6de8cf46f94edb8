"""Reads an export's events and items exactly as the service has them.

In other files, columns and their types are guessed. Here a wrong guess would part a bundle's ids
and values from the live state's.
"""

from collections.abc import Sequence
from pathlib import Path

import orjson
import polars as pl

from nextrank.data.columns import listed, places_of, quoted
from nextrank.data.filters import RowFilter
from nextrank.data.options import Report
from nextrank.data.table import Table
from nextrank.errors import DataError
from nextrank.schema.exports import is_exported
from nextrank.schema.ids import VISITOR, key_of_ids
from nextrank.schema.items import ItemData, ItemText
from nextrank.schema.values import read_attributes
from nextrank.schema.writes import Profile

_SCHEMA = {
    **dict.fromkeys(("user_id", "item_id", "type", "anonymous_id", "order_id", "query"), pl.String),
    **dict.fromkeys(("time", "quantity", "value"), pl.Float64),
}


def exported_events(path: Path, conditions: Sequence[RowFilter], report: Report) -> Table:
    """Return the rows under their roles, with times in nanoseconds."""
    with path.open("rb") as file:  # a path would be read as a pattern
        rows = (
            pl.read_ndjson(file, schema=_SCHEMA)
            if path.stat().st_size
            else pl.DataFrame(schema=_SCHEMA)
        )
    micros = (pl.col("time") * 1e6).round().cast(pl.Int64)
    key = pl.coalesce("user_id", VISITOR + pl.col("anonymous_id"))
    roles = {"user": key, "item": pl.col("item_id"), "time": micros * 1000}
    roles |= {name: pl.col(name) for name in ("quantity", "value", "query")}
    roles["order"] = pl.col("order_id")
    chosen = {"user": ["user_id"], "item": ["item_id"], "time": ["time"]}
    if rows["type"].count():
        roles["event"], chosen["event"] = pl.col("type"), ["type"]
    for condition in conditions:
        if not (places := places_of(condition.column, rows.columns)):
            name = quoted(condition.column)
            raise DataError(f"--where names {name}, but the columns are {listed(rows.columns)}.")
        roles[condition.role] = pl.nth(places[0]).cast(pl.String)
    numbered = rows.select(**roles).with_row_index("place", 1)
    return Table(numbered, rows.columns, report, label=str(path), chosen=chosen)


def exported_profiles(path: Path) -> list[Profile]:
    with path.open("rb") as lines:
        return [
            Profile(
                key_of_ids(row["user_id"], row["anonymous_id"]) or "",
                row["time"],
                read_attributes(row["attributes"]),
                row["anonymous_id"] if row["user_id"] else None,
            )
            for row in map(orjson.loads, lines)
        ]


def exported_logins(events: Path) -> list[Profile]:
    """Return the profiles beside an export's events, which say whose those events are."""
    users = events.with_name("users.jsonl")
    return exported_profiles(users) if is_exported(users, "users") else []


def exported_items(path: Path) -> dict[str, ItemData]:
    items = {}
    with path.open("rb") as lines:
        for row in map(orjson.loads, lines):
            item_id = row.pop("item_id")
            title, main, categories, about = map(row.pop, ItemText._fields)
            text = ItemText(title, main, tuple(categories), about)
            items[item_id] = ItemData(text, read_attributes(row))
    return items
