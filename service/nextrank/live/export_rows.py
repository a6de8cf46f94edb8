"""Reads one snapshot of the live state, on top of its bundle, as the rows of an export."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, compress
from time import time as now
from typing import Any

from nextrank.bundle import Bundle
from nextrank.bundle.users import ALL_EVENTS, USERS
from nextrank.live.held import trained_events
from nextrank.live.items import ItemChanges
from nextrank.live.merging import Merger, identities
from nextrank.live.records import CLOCK_SKEW_S, owner_of, read_erasures, read_event
from nextrank.live.stores import Snapshot, decoded
from nextrank.live.stores.base import Log, Store
from nextrank.outcomes.targets import Outcomes
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.event_types import type_key
from nextrank.schema.exports import UNLISTED
from nextrank.schema.ids import ids_of_key, is_visitor, key_of_ids
from nextrank.schema.items import ItemData
from nextrank.schema.stored_items import StoredItems
from nextrank.schema.writes import Event

CASE_FIELDS = (
    *(
        "user_id",
        "anonymous_id",
        "time",
        "scenario",
        "item_id",
        "cart",
        "query",
        "retriever",
        "history",
        "context",
    ),
    *("retrieved", "attributes", "shown", "pinned", "targets", "logged"),
)

Row = dict[str, Any]


class StateRows:
    def __init__(self, store: Store, bundle: Bundle | None) -> None:
        self.counts: Counter[str] = Counter()
        self._store, self._bundle = store, bundle
        self._snapshot = Snapshot(store)
        self._horizon = now() + CLOCK_SKEW_S
        self._erased = read_erasures(list(self.bodies(Log.ERASURES)))
        self._merger = Merger(bundle, self._erased)
        if bundle:
            self._merger.users = bundle.read_users(f"{USERS}/{ALL_EVENTS}") or bundle.users
        self.users = self._merger.users

    def bodies(self, log: Log) -> Iterator[Any]:
        for page in self._pages(log):
            yield from page

    def _pages(self, log: Log) -> Iterator[list[Any]]:
        return map(decoded, self._snapshot.pages(log, self._store.read))

    def events(self, outcomes: Outcomes) -> Iterator[Event]:
        """A live event that the bundle also has is written once, with its `ranking_id`."""
        users = self.users
        # Python's hashes stand in for the events, which would not fit in memory.
        written: set[int] = set()
        for page in self._pages(Log.EVENTS):
            rows = [row for row in page if row[2] <= self._horizon]
            events = list(map(read_event, rows))
            self.counts["live_events"] += len(events)
            self.counts["future_events"] += len(page) - len(rows)
            if users is not None and rows:
                held = compress(rows, users.holds(*identities(rows)).tolist())
                written.update(self._identity(read_event(row)) for row in held)
            for event in events:
                outcomes.add(event)
                yield event
        for key in () if users is None else users.ids():
            for second, event in enumerate(trained_events(self._merger, key), 1):
                if math.isnan(event.time):  # the first seconds of 1970 keep the log's order
                    yield event._replace(time=second)
                elif not written or written.isdisjoint(
                    map(self._identity, (event, event._replace(order_id=None)))
                ):
                    yield event

    def profiles(self) -> Iterator[Row]:
        """Yield a row for each login, and one for each person's attributes as they are now."""
        stored: dict[str, dict[Log, list[Any]]] = {}
        for log in (Log.VISITORS, Log.USERS):
            for body in self.bodies(log):
                if (log == Log.USERS or is_visitor(body[0])) and body[2] <= self._horizon:
                    stored.setdefault(body[0], {}).setdefault(log, []).append(body)
        for key in dict.fromkeys(chain(self.users.ids() if self.users else (), stored)):
            known = self._merger.merged(key, self._merger.trained(key, 0), stored.get(key, {}))
            user_id, anonymous_id = ids_of_key(key)
            row: Row = {
                "user_id": user_id,
                "anonymous_id": anonymous_id,
                "time": 0,
                "attributes": {},
            }
            for time, other in known.logins if anonymous_id is not None else ():
                yield row | {"user_id": other, "time": time}
            if known.attributes:
                yield row | {"attributes": dict(known.attributes)}

    def items(self, file: Mapping[str, ItemData], keeps_deleted: bool) -> Iterator[Row]:
        changes, bundle = ItemChanges(), self._bundle
        changes.add(self.bodies(Log.ITEMS))
        catalog = changes.applied_to(Catalog(_with_listing(bundle) if bundle else None, file))
        ids = list(catalog.ids())
        if bundle and keeps_deleted:
            ids = list(
                dict.fromkeys(
                    [*bundle.items.ids[: len(bundle.arrays("popularity")["items"])], *ids]
                )
            )
        for item_id in ids:
            item = catalog.items(Entries([item_id]), is_history=True)
            mark = {} if item_id in catalog else {UNLISTED: True}
            yield {**item.attributes(0), **mark, "item_id": item_id, **item.text(0)._asdict()}

    def _identity(self, event: Event) -> int:
        """Hash what tells an event apart, of the fields that the bundle keeps."""
        assert self.users is not None
        kind = type_key(event.type or "") if self.users.has_types else None
        order_id = event.order_id if self.users.has_orders else None
        return hash((event.key, event.item_id, event.time, kind, order_id))

    def rankings(self, outcomes: Outcomes) -> Iterator[Row]:
        for row in self.bodies(Log.RANKINGS):
            outcome = outcomes.by_id.get(row["ranking_id"])
            if row["time"] <= self._horizon and (outcome or row["shadow_of"]):
                yield row | {"targets": list(outcome.acted_on) if outcome else []}

    def own_cases(self) -> Iterator[Row]:
        for case in self._bundle.own_cases() if self._bundle else ():
            erased_at = self._erased.get(
                owner_of(key_of_ids(case.get("user_id"), case.get("anonymous_id")) or "")
            )
            if erased_at is None or case.get("time", 0) > erased_at:
                self.counts["cases_with_targets"] += bool(case["targets"])
                yield case

    def logged_cases(self, outcomes: Outcomes) -> Iterator[Row]:
        for row in self.rankings(outcomes):
            if row["shadow_of"] is None and row["shown"]:
                outcome = outcomes.by_id[row["ranking_id"]]
                row["targets"] = [item for item, is_target in outcome.had.items() if is_target]
                # A click stamped by a slow clock would otherwise be in its own case's history.
                row["time"] = min(row["time"], outcome.earliest)
                if row.get("kept") is not None:
                    row["retrieved"] = [row["retrieved"][place] for place in row["kept"]]
                row |= {key: row.get(key) or None for key in ("attributes", "pinned")}
                row |= {"retriever": row.get("retriever", "unknown"), "logged": True}
                self.counts["cases_with_targets"] += bool(row["targets"])
                yield {field: row[field] for field in CASE_FIELDS if row.get(field) is not None}


def event_row(event: Event) -> Row:
    """Return a line of events.jsonl. It has the fields beyond the first five only where known."""
    user_id, anonymous_id = ids_of_key(event.key)
    row = dict(zip(("user_id", *Event._fields[1:5]), (user_id, *event[1:5]), strict=True))
    details = event._replace(anonymous_id=event.anonymous_id or anonymous_id)[5:]
    return row | {n: v for n, v in zip(Event._fields[5:], details, strict=True) if v is not None}


def has_catalog(bundle: Bundle) -> bool:
    said, items = bundle.manifest.has_catalog, bundle.items
    return bool((items.has_text | items.has_attributes).any()) if said is None else said


def _with_listing(bundle: Bundle) -> StoredItems:
    """Return the bundle's items. An earlier release listed those that its items file lacked too."""
    items = bundle.items
    if bundle.manifest.has_catalog is None and has_catalog(bundle):
        return replace(items, is_listed=items.has_text | items.has_attributes)
    return items
