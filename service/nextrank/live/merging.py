"""Puts a key's stored records on top of what the bundle knows of it."""

from collections.abc import Mapping, Sequence
from itertools import compress, repeat
from typing import Any

import numpy as np

from nextrank.bundle import Bundle
from nextrank.bundle.users import SAME_TIME_S
from nextrank.live.records import Body, keeps_its_order, owner_of, read_changed_attributes
from nextrank.live.stores.base import Log
from nextrank.numeric.arrays import Times
from nextrank.schema.activity import DAY
from nextrank.schema.baskets import Hashes, hash_ids, tie_hashes
from nextrank.schema.columns import Entries, without_missing
from nextrank.schema.event_types import BY_NAME
from nextrank.schema.ids import is_visitor, trimmed_key
from nextrank.schema.people import MOST_EVENTS, Known, Login
from nextrank.schema.sequences import EARLIEST_DATE

LOGS = (Log.EVENTS, Log.VISITORS, Log.USERS)  # the third place of each body is its time
Records = Mapping[Log, Sequence[Body]]  # oldest first


class Merger:
    def __init__(self, bundle: Bundle | None, erased: Mapping[bytes, float]) -> None:
        self.users = bundle.users if bundle else None
        self._erased = erased
        manifest = bundle.manifest if bundle else None
        self._meanings = manifest.type_meanings() if manifest else BY_NAME
        self._reads_unseen = not (manifest and manifest.only_these_types)
        # Where training took events at one time as a basket, live ones are put in its order.
        settings, data = (manifest.settings, manifest.data) if manifest else ({}, None)
        has_dates = data is not None and (data.last_time or 0) > EARLIEST_DATE
        self._seed = (
            settings.get("seed", 0) if has_dates and not settings.get("ordered_ties") else None
        )

    def trained(self, key: str, newest: int | None = MOST_EVENTS) -> Known:
        """Return what the bundle knows of the key, without what an erasure hides."""
        known = Known() if self.users is None else self.users.known(key, newest)
        if not self._erased:
            return known
        logins = self._not_erased(key, known.logins)
        if (erased_at := self._erased.get(owner_of(key))) is None:
            return Known(known.events, logins, known.attributes)
        return Known(known.events.take(slice(known.events.count_before(erased_at), None)), logins)

    def merged(self, key: str, old: Known, records: Records) -> Known:
        events, logins, attributes = old.events, old.logins, old.attributes
        if rows := self.counted(key, records.get(Log.EVENTS, ())):
            events = self._with_events(trimmed_key(key), events, rows)
        if new := self._not_erased(
            key, [(t, other) for _, other, t in records.get(Log.VISITORS, ())]
        ):
            # A user has one record a day for a visitor, whose own logins then decide.
            new = new if is_visitor(key) else [(time // DAY * DAY, other) for time, other in new]
            logins = sorted({*logins, *new})
        for _, changed, _ in self._since_erasure(key, records.get(Log.USERS, ())):
            attributes = without_missing({**attributes, **read_changed_attributes(changed)})
        return Known(events, logins, attributes)

    def counted(self, key: str, rows: Sequence[Body]) -> Sequence[Body]:
        """Return the stored events that belong in a history."""
        rows = self._since_erasure(key, rows)
        return rows if self._reads_unseen else [row for row in rows if self.reads(row[3])]

    def untrained(self, key: str, rows: Sequence[Body]) -> Sequence[Body]:
        """Return those of a key's stored events that the bundle lacks."""
        if self.users is None or not rows:
            return rows
        return list(compress(rows, (~self.users.holds(*identities(rows))).tolist()))

    def reads(self, kind: str | None) -> bool:
        meaning = self._meanings.of(kind)
        return self._reads_unseen or not meaning.is_unseen or meaning.negative is not None

    def ties(self, key: str, items: Sequence[str], times: Times) -> Hashes:
        """Return what orders these events within a basket: all zeros where arrival does."""
        if self._seed is None:
            return np.zeros(len(items), np.uint64)
        nanoseconds = np.nan_to_num(times.clip(max=9e9) * 1e6).round().astype(np.int64) * 1000
        hashes = hash_ids([key], "user", self._seed), hash_ids(items, "item", self._seed)
        return tie_hashes(*hashes, nanoseconds)

    def _since_erasure(self, key: str, rows: Sequence[Body]) -> Sequence[Body]:
        """Leave out what a store that has just gone back in time may hold again."""
        erased_at = self._erased.get(owner_of(key)) if self._erased else None
        return rows if erased_at is None else [row for row in rows if row[2] > erased_at]

    def _not_erased(self, key: str, logins: Sequence[Login]) -> list[Login]:
        if not (logins and self._erased):
            return list(logins)
        own = self._erased.get(owner_of(key), -1)
        others = {other: self._erased.get(owner_of(other), -1) for _, other in logins}
        # A user's record of a visitor stands for a whole day, so only a visitor's is exact.
        return [(t, o) for t, o in logins if t > max(own, others[o] if is_visitor(key) else -1)]

    def _with_events(self, key: str, old: Entries, rows: Sequence[Body]) -> Entries:
        """Join by time, without duplicates. Only the events from the oldest new one on move."""
        new = _as_entries(rows)
        assert new.times is not None
        kept = old.count_before(new.times.min() - SAME_TIME_S)
        later = Entries.chained([old.take(slice(kept, None)), new]) if kept < len(old) else new
        later = self._each_once(later, len(old) - kept)
        assert later.times is not None
        times = later.times = (later.times * 1e6).round() / 1e6
        order = times.argsort(kind="stable")
        if self._seed is not None and not np.diff(times[order]).all():
            dated = {row[2] for row in rows if not keeps_its_order(row)}
            tied = np.flatnonzero(np.isin(times, list(dated)))
            ties = np.zeros(len(times), np.uint64)
            ties[tied] = self.ties(key, [later.ids[at] for at in tied], times[tied])
            kinds = [np.array([name or "" for name in c]) for c in (later.orders, later.types) if c]
            order = np.lexsort((*(np.where(ties > 0, each, "") for each in kinds), ties, times))
        parts = [old.take(slice(kept)), later.take(order)] if kept else [later.take(order)]
        return (Entries.chained(parts) if kept else parts[0]).newest(MOST_EVENTS)

    def _each_once(self, events: Entries, old: int) -> Entries:
        """Drop the new events that repeat an earlier one. The first `old` are known already."""
        assert events.times is not None
        micros = (events.times * 1e6).round().tolist()
        types = [self._meanings.of(name).name for name in events.types or [None] * len(events)]
        lines = list(zip(events.ids, micros, types, events.orders or repeat(None), strict=False))
        firsts = dict(zip(reversed(lines), reversed(range(len(lines))), strict=True))
        if old and (users := self.users) is not None and not (users.has_types and users.has_orders):
            # An event that the bundle has without a type or an order is still the same event.
            def as_trained(item: str, time: float, kind: object, order: object) -> object:
                return (
                    item,
                    time,
                    kind if users.has_types else None,
                    order if users.has_orders else None,
                )

            known = set(lines[:old])
            firsts = {e: at for e, at in firsts.items() if at < old or as_trained(*e) not in known}
        return events if len(firsts) == len(events) else events.take(np.sort(list(firsts.values())))


def identities(
    rows: Sequence[Body],
) -> tuple[list[str], list[str], Times, Sequence[str | None], list[str | None] | None]:
    """Return what tells stored events apart, as `Users.holds` takes it."""
    keys, items, times, types, *_ = zip(*rows, strict=False)
    details = _details(rows)
    orders = [each.get("order_id") for each in details] if any(details) else None
    seconds = np.fromiter(times, np.float64, len(rows))
    return list(map(trimmed_key, keys)), list(map(str.strip, items)), seconds, types, orders


def queries_of(rows: Sequence[Body]) -> list[str | None]:
    return [each.get("query") for each in _details(rows)]


def _details(rows: Sequence[Body]) -> list[dict[str, Any]]:
    return [row[5] if len(row) > 5 else {} for row in rows]


def _as_entries(rows: Sequence[Body]) -> Entries:
    _, items, times, types, orders = identities(rows)
    entries = Entries(items, times=times, types=list(types) if any(types) else None)
    if orders is not None:
        details = _details(rows)
        amounts = np.array([(d.get("quantity"), d.get("value")) for d in details], np.float64)
        entries.amounts = None if np.isnan(amounts).all() else amounts
        entries.orders = orders if any(orders) else None
    return entries
