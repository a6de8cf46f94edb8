"""Puts events in order (by user, then time, then the tie rule) and counts each once."""

from hashlib import blake2b

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextrank.schema.events import EventLog, Sequences


def to_log(events: pl.DataFrame, *, tie_seed: int | None) -> EventLog:
    """`events` has `user`, `item`, and perhaps `event` and `time` in nanoseconds.

    Without a seed, ties keep their order.
    """
    user_ids, users = _number(events["user"])
    item_ids, items = _number(events["item"])
    rows = pl.DataFrame({"user": users, "item": items})
    type_names: list[str] = []
    if "event" in events:
        type_names, types = _number(events["event"].fill_null(""))
        rows = rows.with_columns(type=types)
    if "time" in events:
        rows = rows.with_columns(events["time"])
        if tie_seed is None:
            rows = _without_doubles(_by_user(rows, ["time"]))
        else:
            ties = _hash_ids(user_ids, f"user {tie_seed} ")[users]
            ties ^= _hash_ids(item_ids, f"item {tie_seed} ")[items]
            ties ^= _mix(events["time"].to_numpy().view(np.uint64))
            keys = ["time", "tie", "type"] if type_names else ["time", "tie"]
            rows = _without_doubles(_by_user(rows.with_columns(tie=_mix(ties)), keys).drop("tie"))
    else:
        rows = _by_user(rows, [])
        rows = rows.filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))

    def column(name: str) -> NDArray[np.int64]:
        return rows[name].cast(pl.Int64).to_numpy(writable=True)

    offsets = np.concatenate([[0], np.cumsum(np.bincount(column("user")))])
    return EventLog(
        user_ids,
        item_ids,
        Sequences(offsets, column("item")),
        column("time") / 1e6 if "time" in events else None,
        column("type") if type_names else None,
        tuple(type_names),
    )


def _by_user(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Twice as fast as one sort on all keys."""
    ordered = rows.sort(keys, maintain_order=True) if keys else rows
    return ordered.sort("user", maintain_order=True)


def _without_doubles(rows: pl.DataFrame) -> pl.DataFrame:
    """Times become microseconds first, which is as fine as seconds in a float can be."""
    rows = rows.with_columns(pl.col("time") // 1000)
    same_moment = (pl.col("user").diff() == 0) & (pl.col("time").diff() == 0)
    if not rows.select(same_moment.any()).item():  # far cheaper than the search below
        return rows
    return rows.unique(keep="first", maintain_order=True)


def _number(ids: pl.Series) -> tuple[list[str], NDArray[np.int32]]:
    """The sorted ids, and each row's index among them. It hashes every string only once."""
    coded = ids.cast(pl.Categorical(pl.Categories.random()))
    distinct = coded.unique()
    names = distinct.cast(pl.String)
    order = names.arg_sort()
    codes = distinct.to_physical().gather(order).to_numpy()
    index_of_code = np.zeros(codes.max() + 1, np.int32)
    index_of_code[codes] = np.arange(len(codes))
    return names.gather(order).to_list(), index_of_code[coded.to_physical().to_numpy()]


def _hash_ids(ids: list[str], salt: str) -> NDArray[np.uint64]:
    """Polars' own hash may change between its versions, and with it the held-out items."""
    digests = [blake2b((salt + name).encode(), digest_size=8).digest() for name in ids]
    return np.frombuffer(b"".join(digests), "<u8")


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser, so that no two baskets order their items alike."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
