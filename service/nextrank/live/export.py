"""Writes live state as files that `train` and the bench read."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path
from time import time as now
from typing import Any

import orjson

from nextrank.bundle import Bundle
from nextrank.bundle.swapping import locked
from nextrank.bundle.users import ALL_EVENTS, USERS
from nextrank.data.options import Report
from nextrank.errors import ConfigError, DataError
from nextrank.live.catalog_file import read_catalog, with_served_catalog
from nextrank.live.held import trained_events
from nextrank.live.items import ItemChanges
from nextrank.live.merging import Merger, identities
from nextrank.live.records import CLOCK_SKEW_S, owner_of, read_erasures, read_event
from nextrank.live.stores import STATE_NEEDED, Snapshot, decoded, open_store
from nextrank.live.stores.base import Log, Store, StoreError
from nextrank.live.targets import Outcomes
from nextrank.schema.catalog import Catalog, StoredItems
from nextrank.schema.columns import Entries
from nextrank.schema.event_types import BY_NAME, type_key
from nextrank.schema.exports import IS_CATALOG, KINDS, SUMMARY, UNLISTED, size_key
from nextrank.schema.ids import ids_of_key, is_visitor, key_of_ids
from nextrank.schema.items import ItemData
from nextrank.schema.writes import Event
from nextrank.settings import Settings

FILES = (*(f"{kind}.jsonl" for kind in KINDS), SUMMARY)
CASE_FIELDS = (
    *("user_id", "anonymous_id", "time", "scenario", "item_id", "retriever", "history", "context"),
    *("retrieved", "attributes", "shown", "pinned", "targets", "logged"),
)
WORK_PREFIX = ".export."
WINDOW_MINUTES = 30

Row = dict[str, Any]


def export(
    settings: Settings,
    out: Path,
    report: Report,
    window_minutes: float = WINDOW_MINUTES,
    target_types: Collection[str] = (),
    keeps_deleted: bool = False,
) -> Counter[str]:
    """Write the state that `settings` names, with its bundle and catalog, and return the counts.

    With `keeps_deleted`, an unlisted item that has events keeps the bundle's text and attributes.
    """
    if not (out / SUMMARY).exists() and (found := [f for f in FILES if (out / f).exists()]):
        raise DataError(f"{out / found[0]} is not from an earlier export. Choose another --out.")
    if settings.state is None:
        raise ConfigError(STATE_NEEDED)
    bundle = Bundle(settings.bundle) if settings.bundle else None
    if bundle and bundle.users is None:
        raise DataError(
            f"{bundle.path} has no users/, so its events cannot be exported. Run `export` without "
            "--bundle, and give `train --events` the original file beside the exported one."
        )
    types = target_types or (bundle.manifest.target_types if bundle else ())
    meanings = bundle.manifest.type_meanings() if bundle else BY_NAME
    try:
        file = read_catalog(with_served_catalog(settings, report), bundle, report)
        with closing(open_store(settings.state, create=False)) as store, _work_folder(out) as work:
            source = _Source(store, bundle)
            outcomes = Outcomes(source.bodies(Log.RANKINGS), window_minutes * 60, types, meanings)
            contents = {
                "events": map(_event_row, source.events(outcomes)),
                "users": source.profiles(),
                "items": source.items(file, keeps_deleted),
                "cases": chain(source.own_cases(), source.logged_cases(outcomes)),
                "rankings": source.rankings(outcomes),
            }
            counts = source.counts
            counts[IS_CATALOG] = int(_has_catalog(bundle) if bundle else bool(file))
            for kind, rows in contents.items():  # in this order: the events fill in the outcomes
                counts[kind], counts[size_key(kind)] = _write(work / f"{kind}.jsonl", rows)
            (work / SUMMARY).write_bytes(orjson.dumps(counts, option=orjson.OPT_INDENT_2))
            for name in reversed(FILES):  # the summary first, so that a rerun knows its own files
                (work / name).replace(out / name)
    except StoreError as error:
        raise DataError(f"Cannot read the live state: {error.__cause__}") from error
    if counts["future_events"]:
        report(f"Left out {counts['future_events']:,} events that are dated in the future.")
    if bundle and bundle.manifest.holdout != "none" and source.users is bundle.users:
        report(
            f"{bundle.path} was trained with --holdout {bundle.manifest.holdout} by an earlier "
            "release, so this lacks the events that it held out. To get them back, run `export` "
            "and give `train --events` your original file too, this once."
        )
    return counts


@contextmanager
def _work_folder(out: Path) -> Iterator[Path]:
    """Yield an empty folder in `out`, having removed any that a killed export left there."""
    out.mkdir(parents=True, exist_ok=True)
    with locked(out / ".lock", f"Another `nextrank export` is writing {out}."):
        for abandoned in out.glob(f"{WORK_PREFIX}*/"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix=WORK_PREFIX, dir=out) as name:
            yield Path(name)


class _Source:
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
                if event.time != event.time:  # the first seconds of 1970 keep the log's order
                    yield event._replace(time=second)
                elif not written or not written & {
                    self._identity(event, each) for each in (True, False)
                }:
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

    def _identity(self, event: Event, with_order: bool = True) -> int:
        assert self.users is not None
        kind = type_key(event.type or "") if self.users.has_types else None
        return hash(
            (*event[:3], kind, event.order_id if with_order and self.users.has_orders else None)
        )

    def rankings(self, outcomes: Outcomes) -> Iterator[Row]:
        for row in self.bodies(Log.RANKINGS):
            outcome = outcomes.by_id.get(row["ranking_id"])
            if row["time"] <= self._horizon and (outcome or row["shadow_of"]):
                yield row | {"targets": list(outcome.had) if outcome else []}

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


def _event_row(event: Event) -> Row:
    """Return a line of events.jsonl. It has the fields beyond the first five only where known."""
    user_id, anonymous_id = ids_of_key(event.key)
    row = dict(zip(("user_id", *Event._fields[1:5]), (user_id, *event[1:5]), strict=True))
    details = event._replace(anonymous_id=event.anonymous_id or anonymous_id)[5:]
    return row | {n: v for n, v in zip(Event._fields[5:], details, strict=True) if v is not None}


def _has_catalog(bundle: Bundle) -> bool:
    said, items = bundle.manifest.has_catalog, bundle.items
    return bool((items.has_text | items.has_attributes).any()) if said is None else said


def _with_listing(bundle: Bundle) -> StoredItems:
    """Return the bundle's items. An earlier release listed those that its items file lacked too."""
    items = bundle.items
    if bundle.manifest.has_catalog is None and _has_catalog(bundle):
        return replace(items, is_listed=items.has_text | items.has_attributes)
    return items


def _write(path: Path, rows: Iterable[Row]) -> tuple[int, int]:
    """Return how many rows and bytes it wrote."""
    count = 0
    with path.open("wb") as file:
        for row in rows:
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
            count += 1
    return count, path.stat().st_size
