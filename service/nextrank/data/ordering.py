"""Puts events in order: by user, then time, then the tie rule."""

from hashlib import blake2b

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextrank.schema.events import EventLog, Sequences


def to_log(events: pl.DataFrame, *, tie_seed: int | None) -> EventLog:
    """`events` has `user`, `item` and perhaps `time`. Without a seed, ties keep their order."""
    user_ids, users = _number(events["user"])
    item_ids, items = _number(events["item"])
    rows = pl.DataFrame({"user": users, "item": items})
    if "time" in events:
        keys = [events["time"]]
        if tie_seed is not None:
            user_hashes = _hash_ids(user_ids, f"user {tie_seed} ")
            item_hashes = _hash_ids(item_ids, f"item {tie_seed} ")
            keys.append(pl.Series("tie", _mix(user_hashes[users] ^ item_hashes[items])))
        rows = rows.with_columns(keys).sort([key.name for key in keys], maintain_order=True)
    ordered = rows.sort("user", maintain_order=True)  # twice as fast as one sort on all keys
    offsets = np.concatenate([[0], np.cumsum(np.bincount(users))])
    times = ordered["time"].to_numpy() // 1000 / 1e6 if "time" in events else None
    sequences = Sequences(offsets, ordered["item"].to_numpy(writable=True))
    return EventLog(user_ids, item_ids, sequences, times)


def _number(ids: pl.Series) -> tuple[list[str], NDArray[np.int64]]:
    """The sorted ids, and each row's index among them. It hashes every string only once."""
    coded = ids.cast(pl.Categorical(pl.Categories.random()))
    distinct = coded.unique()
    names = distinct.cast(pl.String)
    order = names.arg_sort()
    codes = distinct.to_physical().gather(order).to_numpy()
    index_of_code = np.zeros(codes.max() + 1, np.int64)
    index_of_code[codes] = np.arange(len(codes))
    return names.gather(order).to_list(), index_of_code[coded.to_physical().to_numpy()]


def _hash_ids(ids: list[str], salt: str) -> NDArray[np.uint64]:
    """Polars' own hash may change between its versions, and with it the held-out items."""
    digests = [blake2b((salt + name).encode(), digest_size=8).digest() for name in ids]
    return np.frombuffer(b"".join(digests), "<u8")


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser, so that no two users order their items alike."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
