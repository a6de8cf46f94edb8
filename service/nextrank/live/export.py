"""Writes live state as files that `train` and the bench read."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain, repeat
from pathlib import Path
from time import time as now
from typing import Any

import numpy as np
import orjson

from nextrank.bundle import Bundle
from nextrank.bundle.swapping import locked
from nextrank.bundle.users import ALL_EVENTS, USERS
from nextrank.data.options import Report
from nextrank.errors import ConfigError, DataError
from nextrank.live.catalog_file import read_catalog, with_served_catalog
from nextrank.live.histories import Histories
from nextrank.live.items import ItemChanges
from nextrank.live.records import CLOCK_SKEW_S, Event, owner_of, read_erasures, whole_microseconds
from nextrank.live.stores import STATE_NEEDED, Snapshot, decoded, open_store
from nextrank.live.stores.base import Log, Store, StoreError
from nextrank.live.targets import Outcomes
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.exports import KINDS, SUMMARY, size_key
from nextrank.schema.items import ItemData
from nextrank.settings import Settings

FILES = (*(f"{kind}.jsonl" for kind in KINDS), SUMMARY)
CASE_FIELDS = (
    *("user_id", "time", "scenario", "item_id", "retriever", "history", "context"),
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

    With `keeps_deleted`, a deleted item that has events keeps the bundle's text and attributes.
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
    try:
        file = read_catalog(with_served_catalog(settings, report), bundle, report)
        with closing(open_store(settings.state, create=False)) as store, _work_folder(out) as work:
            source = _Source(store, bundle)
            outcomes = Outcomes(source.bodies(Log.RANKINGS), window_minutes * 60, types)
            contents = {
                "events": (event._asdict() for event in source.events(outcomes)),
                "items": source.items(file, keeps_deleted),
                "cases": chain(source.own_cases(), source.logged_cases(outcomes)),
                "rankings": source.rankings(outcomes),
            }
            counts = source.counts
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
        self.users = None
        if bundle:
            self.users = bundle.read_users(f"{USERS}/{ALL_EVENTS}") or bundle.users

    def bodies(self, log: Log) -> Iterator[Any]:
        for page in self._pages(log):
            yield from page

    def _pages(self, log: Log) -> Iterator[list[Any]]:
        return map(decoded, self._snapshot.pages(log, self._store.read))

    def events(self, outcomes: Outcomes) -> Iterator[Event]:
        """A live event that the bundle also has is written once, with its `ranking_id`."""
        users = self.users
        histories = Histories(users, None)
        histories.forget(self._erased)
        # Python's hashes stand in for the events, which would not fit in memory.
        written: set[int] = set()
        for page in self._pages(Log.EVENTS):
            events = [Event(*body[:5]) for body in page if body[2] <= self._horizon]
            self.counts["live_events"] += len(events)
            self.counts["future_events"] += len(page) - len(events)
            if users is not None and events:
                user_ids, items, times, types, _ = zip(*events, strict=True)
                held = users.holds(user_ids, items, np.array(times), types)
                length = 4 if users.has_types else 3
                written.update(hash(events[at][:length]) for at in held.nonzero()[0])
            for event in events:
                outcomes.add(event)
                yield event
        if users is not None:
            length = 4 if users.has_types else 3
            for user_id in users.ids():
                trained = _as_events(user_id, histories.trained(user_id))
                yield from (event for event in trained if hash(event[:length]) not in written)

    def items(self, file: Mapping[str, ItemData], keeps_deleted: bool) -> Iterator[Row]:
        changes, bundle = ItemChanges(), self._bundle
        changes.add(self.bodies(Log.ITEMS))
        unchanged = Catalog(bundle.items if bundle else None, file)
        catalog = changes.applied_to(unchanged)
        found = dict.fromkeys(catalog.ids(), catalog)
        if bundle and keeps_deleted:
            with_events = bundle.items.ids[: len(bundle.arrays("popularity")["items"])]
            found = dict.fromkeys(with_events, unchanged) | found
        for item_id, source in found.items():
            item = source.items(Entries([item_id]))
            yield {**item.attributes(0), "item_id": item_id, **item.text(0)._asdict()}

    def rankings(self, outcomes: Outcomes) -> Iterator[Row]:
        for row in self.bodies(Log.RANKINGS):
            outcome = outcomes.by_id.get(row["ranking_id"])
            if row["time"] <= self._horizon and (outcome or row["shadow_of"]):
                yield row | {"targets": list(outcome.had) if outcome else []}

    def own_cases(self) -> Iterator[Row]:
        for case in self._bundle.own_cases() if self._bundle else ():
            erased_at = self._erased.get(owner_of(case.get("user_id", "")))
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


def _as_events(user_id: str, history: Entries) -> Iterator[Event]:
    """A log without times gets the first seconds of 1970, which keeps its order."""
    times = range(1, len(history) + 1) if history.times is None else history.times.tolist()
    exact = map(whole_microseconds, times)
    return map(Event, repeat(user_id), history.ids, exact, history.types or repeat(None))


def _write(path: Path, rows: Iterable[Row]) -> tuple[int, int]:
    """Return how many rows and bytes it wrote."""
    count = 0
    with path.open("wb") as file:
        for row in rows:
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
            count += 1
    return count, path.stat().st_size
