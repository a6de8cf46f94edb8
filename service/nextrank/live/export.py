"""Writes live state as files that `train` and the bench read."""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import repeat
from pathlib import Path
from time import time as now
from typing import Any

import numpy as np
import orjson

from nextrank.bundle import Bundle
from nextrank.catalog import Catalog
from nextrank.errors import DataError
from nextrank.live.histories import Histories
from nextrank.live.items import ItemChanges
from nextrank.live.records import CLOCK_SKEW_S, Event, read_erasures, whole_microseconds
from nextrank.live.stores import pages
from nextrank.live.stores.base import Log, Store
from nextrank.live.targets import Outcomes
from nextrank.schema.columns import Entries

SUMMARY = "export.json"
FILES = ("events.jsonl", "items.jsonl", "cases.jsonl", "rankings.jsonl", SUMMARY)
CASE_FIELDS = ("user_id", "time", "history", "context", "retrieved", "shown", "targets")

Row = dict[str, Any]


def export(
    store: Store, bundle: Bundle | None, out: Path, window_s: float, target_types: Collection[str]
) -> Counter[str]:
    """Returns what it counted. With a bundle, its events and items are written too."""
    if not (out / SUMMARY).exists() and (found := [f for f in FILES if (out / f).exists()]):
        raise DataError(f"{out / found[0]} is not from an earlier export. Choose another --out.")
    if bundle and bundle.users is None:
        raise DataError(
            f"{bundle.path} has no users/, so its events cannot be exported. Leave --bundle out, "
            "and give `train --events` the original file beside the exported one."
        )
    source = _Source(store, bundle)
    outcomes = Outcomes(source.bodies(Log.RANKINGS), window_s, target_types)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export.", dir=out) as name:
        work = Path(name)
        contents = {
            "events": (event._asdict() for event in source.events(outcomes)),
            "items": source.items(),
            "cases": source.cases(outcomes),
            "rankings": source.rankings(outcomes),
        }
        for kind, rows in contents.items():  # in this order: the events fill in the outcomes
            source.counts[kind] = _write(work / f"{kind}.jsonl", rows)
        (work / SUMMARY).write_bytes(orjson.dumps(source.counts, option=orjson.OPT_INDENT_2))
        for file in reversed(FILES):  # the summary first, so that a rerun knows these as its own
            (work / file).replace(out / file)
    return source.counts


class _Source:
    def __init__(self, store: Store, bundle: Bundle | None) -> None:
        self.counts: Counter[str] = Counter()
        self._store, self._bundle = store, bundle
        self._heads = store.heads()
        self._horizon = now() + CLOCK_SKEW_S

    def bodies(self, log: Log) -> Iterator[Any]:
        for page, _ in pages(self._store, log, 0, self._heads[log]):
            yield from page

    def events(self, outcomes: Outcomes) -> Iterator[Event]:
        """A live event that the bundle also has is written once, with its `ranking_id`."""
        users = self._bundle.users if self._bundle else None
        histories = Histories(users, None)
        histories.forget(read_erasures(list(self.bodies(Log.ERASURES))))
        # Python's hashes stand in for the events, which would not fit in memory.
        written: set[int] = set()
        for page, _ in pages(self._store, Log.EVENTS, 0, self._heads[Log.EVENTS]):
            events = [Event(*body) for body in page if body[2] <= self._horizon]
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

    def items(self) -> Iterator[Row]:
        changes = ItemChanges()
        changes.add(self.bodies(Log.ITEMS))
        catalog = changes.applied_to(Catalog(self._bundle.items if self._bundle else None))
        for item_id in catalog.ids():
            item = catalog.items(Entries([item_id]))
            yield {**item.attributes(0), "item_id": item_id, **item.text(0)._asdict()}

    def rankings(self, outcomes: Outcomes) -> Iterator[Row]:
        for row in self.bodies(Log.RANKINGS):
            outcome = outcomes.by_id.get(row["ranking_id"])
            if row["time"] <= self._horizon and (outcome or row["shadow_of"]):
                yield row | {"targets": list(outcome.had) if outcome else []}

    def cases(self, outcomes: Outcomes) -> Iterator[Row]:
        for row in self.rankings(outcomes):
            if row["shadow_of"] is None and row["shown"]:
                outcome = outcomes.by_id[row["ranking_id"]]
                row["targets"] = [item for item, is_target in outcome.had.items() if is_target]
                # A click stamped by a slow clock would otherwise be in its own case's history.
                row["time"] = min(row["time"], outcome.earliest)
                self.counts["cases_with_targets"] += bool(row["targets"])
                yield {field: row[field] for field in CASE_FIELDS if row[field] is not None}


def _as_events(user_id: str, history: Entries) -> Iterator[Event]:
    """A log without times gets the first seconds of 1970, which keeps its order."""
    times = range(1, len(history) + 1) if history.times is None else history.times.tolist()
    exact = map(whole_microseconds, times)
    return map(Event, repeat(user_id), history.ids, exact, history.types or repeat(None))


def _write(path: Path, rows: Iterable[Row]) -> int:
    count = 0
    with path.open("wb") as file:
        for row in rows:
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
            count += 1
    return count
