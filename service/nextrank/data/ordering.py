"""Puts events in order (by user, then time, then the tie rule) and counts each once."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextrank.schema.baskets import hash_ids, tie_hashes
from nextrank.schema.events import EventLog, Texts
from nextrank.schema.sequences import Sequences
from nextrank.schema.writes import MONEY_DIGITS

AMOUNTS = ("quantity", "value")
TEXTS = ("order", "query")
ALL_DOUBLED, FEWEST_DOUBLED = 0.9, 3  # the share and the number of runs with an even length


def to_log(events: pl.DataFrame, *, tie_seed: int | None) -> EventLog:
    """`events` has `user`, `item` and perhaps `event`, `time` in nanoseconds, AMOUNTS and TEXTS.

    Without a seed, ties keep their order.
    """
    user_ids, users = _number(events["user"])
    item_ids, items = _number(events["item"])
    rows = pl.DataFrame({"user": users, "item": items})
    type_names: list[str] = []
    if "event" in events:
        type_names, types = _number(events["event"].fill_null(""))
        rows = rows.with_columns(type=types)
    names = {}
    for role in (role for role in TEXTS if role in events and events[role].count()):
        names[role], codes = _number(events[role].fill_null(""))
        if not names[role][0]:
            names[role], codes = names[role][1:], codes - 1
        rows = rows.with_columns(pl.Series(role, codes))
    if any(role in events and events[role].count() for role in AMOUNTS):
        rows = rows.with_columns(events[role].cast(pl.Float64) for role in AMOUNTS)
    if "time" not in events:
        rows = _without_doubled_rows(_by_user(rows, []))
    elif tie_seed is None:
        rows = _each_once(_by_user(rows.with_columns(events["time"]), ["time"]))
    else:
        hashes = hash_ids(user_ids, "user", tie_seed), hash_ids(item_ids, "item", tie_seed)
        ties = tie_hashes(hashes[0][users], hashes[1][items], events["time"].to_numpy())
        keys = ["time", "tie", *(name for name in ("type", "order") if name in rows)]
        rows = _each_once(_by_user(rows.with_columns(events["time"], tie=ties), keys).drop("tie"))

    def column(name: str) -> NDArray[np.int64]:
        return rows[name].cast(pl.Int64).to_numpy(writable=True)

    offsets = np.concatenate([[0], np.cumsum(np.bincount(column("user")))])
    texts = {role: Texts(column(role), names[role]) for role in names}
    return EventLog(
        user_ids,
        item_ids,
        Sequences(offsets, column("item")),
        column("time") / 1e6 if "time" in events else None,
        column("type") if type_names else None,
        tuple(type_names),
        rows.select(AMOUNTS).to_numpy(order="c", writable=True) if "value" in rows else None,
        texts.get("order"),
        texts.get("query"),
    )


def with_orders_as_steps(events: pl.DataFrame) -> pl.DataFrame:
    """Give events without times a second for each of their user's orders, which makes baskets."""
    row = pl.int_range(pl.len())
    first = (
        pl.when(pl.col("order").is_null())
        .then("row")
        .otherwise(pl.min("row").over("user", "order"))
    )
    steps = events.with_columns(row=row).with_columns(row=first)
    return events.with_columns(
        time=steps.select(
            pl.col("row").rank("dense").over("user").cast(pl.Int64) * 10**9
        ).to_series()
    )


def _by_user(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Sort in two steps, which is twice as fast as one sort on all keys."""
    ordered = rows.sort(keys, maintain_order=True) if keys else rows
    return ordered.sort("user", maintain_order=True)


def _each_once(rows: pl.DataFrame) -> pl.DataFrame:
    """Do what `with_lines_added` does, in microseconds: as fine as seconds in a float can be."""
    rows = rows.with_columns(pl.col("time") // 1000)
    same_moment = (pl.col("user").diff() == 0) & (pl.col("time").diff() == 0)
    if not rows.select(same_moment.any()).item():  # far cheaper than the search below
        return rows
    lines = [name for name in rows.columns if name != "query"]
    rows = rows.unique(lines, keep="first", maintain_order=True)
    if "value" not in rows:
        return rows
    totals = [
        pl.when(pl.col(n).count() > 0).then(pl.col(n).sum().round(MONEY_DIGITS)) for n in AMOUNTS
    ]
    same = [name for name in lines if name not in AMOUNTS]
    return rows.group_by(same, maintain_order=True).agg(*totals, pl.col("^query$").first())


def _without_doubled_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Without times a repeated row is a second click, unless the file has each row twice."""
    opens = rows.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))).to_series()
    starts = np.flatnonzero(opens.to_numpy())
    lengths = np.diff(starts, append=len(rows))
    if len(lengths) < FEWEST_DOUBLED or np.mean(lengths % 2 == 0) < ALL_DOUBLED:
        return rows
    return rows.filter((np.arange(len(rows)) - starts.repeat(lengths)) % 2 == 0)


def _number(ids: pl.Series) -> tuple[list[str], NDArray[np.int32]]:
    """Return the sorted ids, and each row's index among them. It hashes every string only once."""
    coded = ids.cast(pl.Categorical(pl.Categories.random()))
    distinct = coded.unique()
    names = distinct.cast(pl.String)
    order = names.arg_sort()
    codes = distinct.to_physical().gather(order).to_numpy()
    index_of_code = np.zeros(codes.max() + 1, np.int32)
    index_of_code[codes] = np.arange(len(codes))
    return names.gather(order).to_list(), index_of_code[coded.to_physical().to_numpy()]
