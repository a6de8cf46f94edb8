"""Reads and writes a bundle's `users/`, which holds all its personal data and is optional.

Events are kept as they were sent, under a user's or a visitor's key, and are memory-mapped. The
files of amounts, orders, queries and profiles are there only where the log had any.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from nextrank.numeric.arrays import Arrays, Bools, Ints, Times
from nextrank.numeric.compiled import compiled
from nextrank.schema.columns import Entries
from nextrank.schema.event_types import type_key
from nextrank.schema.events import EventLog
from nextrank.schema.items import Attributes
from nextrank.schema.pasts import logins_by_key
from nextrank.schema.people import Known
from nextrank.schema.values import read_attributes

USERS = "users"
NAMES = "names.json"
ALL_EVENTS = "all"  # histories with the held-out events too, if there are any
OWN_CASES = "cases.jsonl.gz"
ABSENT = -1
# The same instant, read from two spellings, can differ in a float's last digit.
SAME_TIME_S = 5e-7


def write_users(
    folder: Path, log: EventLog, attributes: Mapping[str, Attributes] | None = None
) -> None:
    logins, attributes = logins_by_key(log), attributes or {}
    keys = [*log.user_ids, *sorted((logins.keys() | attributes.keys()).difference(log.user_ids))]
    hashes = _hashes(keys)
    by_hash = hashes.argsort()
    arrays: Arrays = {
        **_packed("ids", "id_offsets", map(str.encode, keys)),
        "hashes": hashes[by_hash],  # to find a user without a dict of them all in every worker
        "by_hash": by_hash,
        "offsets": np.pad(log.sequences.offsets, (0, len(keys) - len(log.user_ids)), "edge"),
        "items": log.sequences.items.astype(np.int32),
        "times": np.zeros(0) if log.times is None else log.times,
        "types": np.zeros(0, np.int32) if log.types is None else log.types.astype(np.int32),
    }
    if log.amounts is not None:
        arrays["amounts"] = log.amounts
    for name, texts in (("orders", log.orders), ("queries", log.queries)):
        if texts:
            arrays[name] = texts.codes.astype(np.int32)
            arrays |= _packed(f"{name}.text", f"{name}.offsets", map(str.encode, texts.names))
    if logins or attributes:
        profiles = ((logins.get(key, ()), dict(attributes.get(key, {}))) for key in keys)
        encoded = (orjson.dumps(profile) if any(profile) else b"" for profile in profiles)
        arrays |= _packed("profiles.text", "profiles.offsets", encoded)
    folder.mkdir()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    (folder / NAMES).write_bytes(orjson.dumps({"items": log.item_ids, "types": log.type_names}))


def _packed(text: str, offsets: str, parts: Iterable[bytes]) -> Arrays:
    joined, ends = bytearray(), [0]
    for part in parts:
        joined += part
        ends.append(len(joined))
    return {text: np.frombuffer(joined, np.uint8), offsets: np.array(ends, np.int64)}


class _Packed(NamedTuple):
    text: NDArray[np.uint8]
    offsets: Ints

    def at(self, place: int) -> str:
        return self.text[self.offsets[place] : self.offsets[place + 1]].tobytes().decode()


class Users:
    def __init__(self, folder: Path) -> None:
        def mapped(name: str) -> NDArray[Any]:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

        def has(name: str) -> bool:
            return (folder / f"{name}.npy").is_file()

        self._ids = _Packed(mapped("ids"), mapped("id_offsets"))
        self._hashes, self._by_hash = mapped("hashes"), mapped("by_hash")
        self._offsets, self._items = mapped("offsets"), mapped("items")
        self._times, self._types = mapped("times"), mapped("types")  # empty if the log has none
        self._amounts = mapped("amounts") if has("amounts") else None
        self._codes = {name: mapped(name) for name in ("orders", "queries") if has(name)}
        self._texts = {
            name: _Packed(mapped(f"{name}.text"), mapped(f"{name}.offsets"))
            for name in ("orders", "queries", "profiles")
            if has(f"{name}.text")
        }
        self.has_types, self.has_orders = len(self._types) > 0, "orders" in self._codes
        names = orjson.loads((folder / NAMES).read_bytes())
        self._item_ids = np.array(names["items"], object)
        self._type_names = np.array([*(name or None for name in names["types"]), None], object)
        self._kinds = {None: ABSENT} | {name or None: at for at, name in enumerate(names["types"])}

    def check(self) -> None:
        """Raise ValueError unless the arrays agree. It stands in for checksums in old bundles."""
        users, events, offsets = len(self), len(self._items), self._offsets
        for starts, end in ((offsets, events), (self._ids.offsets, len(self._ids.text))):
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
        """Return the key at this place, which may be a visitor's."""
        return self._ids.at(user)

    def ids(self) -> Iterator[str]:
        return map(self.id, range(len(self)))

    def history(self, key: str, newest: int | None = None) -> Entries:
        """Return the key's events or only the newest, oldest first. An unknown key has none."""
        return self.known(key, newest).events

    def known(self, key: str, newest: int | None = None) -> Known:
        if (user := self._place(key)) is None:
            return Known()
        start, end = self._offsets[user : user + 2]
        span = slice(start if newest is None else max(start, end - newest), end)
        events = Entries(
            self._item_ids.take(self._items[span]).tolist(),
            times=self._times[span].copy() if len(self._times) else None,
            types=self._type_names.take(self._types[span]).tolist() if self.has_types else None,
            amounts=None if self._amounts is None else self._amounts[span].copy(),
            orders=self._spelt("orders", span),
        )
        if "profiles" not in self._texts or not (profile := self._texts["profiles"].at(user)):
            return Known(events)
        logins, attributes = orjson.loads(profile)
        return Known(events, list(map(tuple, logins)), read_attributes(attributes))

    def queries(self, key: str) -> list[str | None] | None:
        """Return the query of each event in the key's whole history, or None if none has one."""
        user = self._place(key)
        return None if user is None else self._spelt("queries", slice(*self._offsets[user:][:2]))

    def holds(
        self,
        users: Sequence[str],
        items: Sequence[str],
        times: Times,
        types: Sequence[str | None],
        orders: Sequence[str | None] | None = None,
    ) -> Bools:
        """Say which of these events are stored. Types and orders count if the log has any."""
        if not len(self._times):
            return np.zeros(len(times), np.bool_)
        hashes = _hashes(users)
        at = self._hashes.searchsorted(hashes).clip(max=len(self) - 1)
        places = self._by_hash[at]
        starts = self._offsets[places]
        ends = np.where(self._hashes[at] == hashes, self._offsets[places + 1], starts)
        rows = np.fromiter(map(self._rows.get, items, repeat(ABSENT)), np.int64, len(items))
        codes = {kind: self._kind(kind) for kind in set(types)}
        sent = rows, times, np.fromiter(map(codes.__getitem__, types), np.int64, len(types))
        held = self._items, self._times, self._types
        found = _found(starts, ends, sent, held)
        while orders and self.has_orders and (others := self._of_other_orders(found, orders)):
            later = tuple(column[others] for column in sent)
            found[others] = _found(found[others] + 1, ends[others], later, held)
        return np.asarray(found != ABSENT)

    def _of_other_orders(self, found: Ints, orders: Sequence[str | None]) -> list[int]:
        codes, names = self._codes["orders"], self._texts["orders"]
        named = (at for at in np.flatnonzero(found != ABSENT).tolist() if orders[at])
        return [at for at in named if (c := codes[found[at]]) >= 0 and names.at(c) != orders[at]]

    def _kind(self, name: str | None) -> int:
        if name is None or name in self._kinds:
            return self._kinds[name]
        alike = (at for other, at in self._kinds.items() if type_key(other or "") == type_key(name))
        return next(alike, ABSENT - 1)

    def _place(self, key: str) -> int | None:
        at = self._hashes.searchsorted(wanted := np.int64(_hash(key)))
        return None if at == len(self) or self._hashes[at] != wanted else int(self._by_hash[at])

    def _spelt(self, name: str, span: slice) -> list[str | None] | None:
        if name not in self._codes:
            return None
        codes, texts = self._codes[name][span].tolist(), self._texts[name]
        names = {code: texts.at(code) for code in set(codes) if code >= 0}
        return list(map(names.get, codes)) if names else None

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {item_id: row for row, item_id in enumerate(self._item_ids)}


def _hash(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(), digest_size=8).digest(), "little", signed=True)


def _hashes(keys: Sequence[str]) -> Ints:
    return np.fromiter(map(_hash, keys), np.int64, len(keys))


Columns = tuple[NDArray[Any], ...]  # items, times and types


@compiled
def _found(starts: Ints, ends: Ints, sent: Columns, held: Columns) -> Ints:
    """Return the place of each event's first match between its start and its end, or ABSENT."""
    items, times, types = held
    found = np.full(len(starts), ABSENT)
    for event in range(len(starts)):
        item, time, kind = sent[0][event], sent[1][event], sent[2][event]
        at = starts[event] + np.searchsorted(times[starts[event] : ends[event]], time - SAME_TIME_S)
        while at < ends[event] and times[at] <= time + SAME_TIME_S and found[event] == ABSENT:
            if items[at] == item and (len(types) == 0 or types[at] == kind):
                found[event] = at
            at += 1
    return found
