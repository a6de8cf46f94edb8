"""Reads and writes a bundle's `users/`, which holds all its personal data and is optional.

The training histories are memory-mapped. The rest is there for retraining.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from nextrank.numeric.arrays import Arrays, Bools, Ints, Times
from nextrank.numeric.compiled import compiled
from nextrank.schema.columns import Entries
from nextrank.schema.events import EventLog

USERS = "users"
NAMES = "names.json"
ALL_EVENTS = "all"  # histories with the held-out events too, if there are any
OWN_CASES = "cases.jsonl.gz"
ABSENT = -1
# The same instant, read from two spellings, can differ in a float's last digit.
SAME_TIME_S = 5e-7


def write_users(folder: Path, log: EventLog) -> None:
    ids = [user_id.encode() for user_id in log.user_ids]
    hashes = _hashes(log.user_ids)
    by_hash = hashes.argsort()
    arrays: Arrays = {
        "ids": np.frombuffer(b"".join(ids), np.uint8),
        "id_offsets": np.cumsum([0, *map(len, ids)], dtype=np.int64),
        "hashes": hashes[by_hash],  # to find a user without a dict of them all in every worker
        "by_hash": by_hash,
        "offsets": log.sequences.offsets.astype(np.int64),
        "items": log.sequences.items.astype(np.int32),
        "times": np.zeros(0) if log.times is None else log.times,
        "types": np.zeros(0, np.int32) if log.types is None else log.types.astype(np.int32),
    }
    folder.mkdir()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    (folder / NAMES).write_bytes(orjson.dumps({"items": log.item_ids, "types": log.type_names}))


class Users:
    def __init__(self, folder: Path) -> None:
        def mapped(name: str) -> NDArray[Any]:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

        self._ids, self._id_offsets = mapped("ids"), mapped("id_offsets")
        self._hashes, self._by_hash = mapped("hashes"), mapped("by_hash")
        self._offsets, self._items = mapped("offsets"), mapped("items")
        self._times, self._types = mapped("times"), mapped("types")  # empty if the log has none
        self.has_types = len(self._types) > 0
        names = orjson.loads((folder / NAMES).read_bytes())
        self._item_ids = np.array(names["items"], object)
        self._type_names = np.array([*(name or None for name in names["types"]), None], object)
        self._kinds = {None: ABSENT} | {name or None: at for at, name in enumerate(names["types"])}

    def check(self) -> None:
        """Raise ValueError unless the arrays agree. It stands in for checksums in old bundles."""
        users, events, offsets = len(self), len(self._items), self._offsets
        for starts, end in ((offsets, events), (self._id_offsets, len(self._ids))):
            if (
                len(starts) != users + 1
                or starts[0]
                or starts[-1] != end
                or np.any(np.diff(starts) < 0)
            ):
                raise ValueError("its offsets do not fit its other arrays")
        for values, names in ((self._items, self._item_ids), (self._types, self._type_names)):
            if len(values) not in (0, events) or np.any((values < ABSENT) | (values >= len(names))):
                raise ValueError("its events name items or types that it lacks")
        goes_back = np.flatnonzero(~(np.diff(self._times) >= 0)) + 1
        if len(self._times) not in (0, events) or not np.isin(goes_back, offsets).all():
            raise ValueError("a user's events are out of order")
        hashes = _hashes(list(self.ids()))
        if not np.array_equal([np.sort(hashes), hashes[self._by_hash]], [self._hashes] * 2):
            raise ValueError("its index does not fit its ids")

    def __len__(self) -> int:
        return len(self._hashes)

    def id(self, user: int) -> str:
        return self._ids[self._id_offsets[user] : self._id_offsets[user + 1]].tobytes().decode()

    def ids(self) -> Iterator[str]:
        return map(self.id, range(len(self)))

    def history(self, user_id: str, newest: int | None = None) -> Entries:
        """Return the user's events or only the newest, oldest first. An unknown user has none."""
        wanted = np.int64(_hash(user_id))
        at = self._hashes.searchsorted(wanted)
        if at == len(self) or self._hashes[at] != wanted:
            return Entries([])
        user = self._by_hash[at]
        start, end = self._offsets[user], self._offsets[user + 1]
        events = slice(start if newest is None else max(start, end - newest), end)
        return Entries(
            self._item_ids.take(self._items[events]).tolist(),
            times=self._times[events].copy() if len(self._times) else None,
            types=self._type_names.take(self._types[events]).tolist() if self.has_types else None,
        )

    def holds(
        self, users: Sequence[str], items: Sequence[str], times: Times, types: Sequence[str | None]
    ) -> Bools:
        """Say which of these events are stored. If the log has no types, any type matches."""
        if not len(self._times):
            return np.zeros(len(times), np.bool_)
        hashes = _hashes(users)
        at = self._hashes.searchsorted(hashes).clip(max=len(self) - 1)
        places = self._by_hash[at]
        starts = self._offsets[places]
        ends = np.where(self._hashes[at] == hashes, self._offsets[places + 1], starts)
        rows = np.fromiter(map(self._rows.get, items, repeat(ABSENT)), np.int64, len(items))
        kinds = np.fromiter(map(self._kinds.get, types, repeat(ABSENT - 1)), np.int64, len(types))
        return _found(starts, ends, (rows, times, kinds), (self._items, self._times, self._types))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {item_id: row for row, item_id in enumerate(self._item_ids)}


def _hash(user_id: str) -> int:
    return int.from_bytes(blake2b(user_id.encode(), digest_size=8).digest(), "little", signed=True)


def _hashes(user_ids: Sequence[str]) -> Ints:
    return np.fromiter(map(_hash, user_ids), np.int64, len(user_ids))


Columns = tuple[NDArray[Any], Times, NDArray[Any]]  # items, times and types


@compiled
def _found(starts: Ints, ends: Ints, sent: Columns, held: Columns) -> Bools:
    items, times, types = held
    found = np.zeros(len(starts), np.bool_)
    for event in range(len(starts)):
        item, time, kind = sent[0][event], sent[1][event], sent[2][event]
        at = starts[event] + np.searchsorted(times[starts[event] : ends[event]], time - SAME_TIME_S)
        while at < ends[event] and times[at] <= time + SAME_TIME_S and not found[event]:
            found[event] = items[at] == item and (len(types) == 0 or types[at] == kind)
            at += 1
    return found
