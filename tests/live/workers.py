"""A worker's live state without its web server, over a bundle that takes no time to make."""

import asyncio
import json
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from nextrank.backends.resources import Resources
from nextrank.bundle import Bundle
from nextrank.bundle.reading import read_manifest
from nextrank.bundle.users import write_users
from nextrank.bundle.writing import BundleWriter
from nextrank.live.intake import Intake
from nextrank.live.rankings import Ranked
from nextrank.live.records import event_record, item_record
from nextrank.live.state import Live
from nextrank.schema.activity import FIRST, Activity
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemUpdate
from nextrank.schema.writes import Event
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics
from tests.live.logs import as_log
from tests.service.bundles import write_bundle

T0 = 1_300_000_000.0  # in 2011
TITLES = {"tent": "camping tent", "stove": "camping stove", "ink": "printer ink", "pen": "ink pen"}


def bundle_of(folder, events, shown=(), **manifest):
    """It has the counters and the histories that training would have written."""
    writer = BundleWriter(write_bundle(folder, TITLES), folder)
    activity = Activity({}, list(TITLES), ())
    _, items, times, types = zip(*events, strict=True)
    activity.add_events(items, np.array(times), types)
    for time, ids in shown:
        activity.add_shown(ids, time)
    writer.arrays("activity", activity.arrays())
    write_users(folder / "users", as_log(events))
    writer.finish(read_manifest(folder).model_copy(update=manifest))
    return folder


@dataclass
class Worker:
    live: Live
    served: list[Resources]

    def post(self, *events):
        records = [event_record(Event(*each)) for each in events]
        return asyncio.run(self.live.add(Intake(records, []))).added

    def post_items(self, items):
        """Each is an id with its `ItemData`, or with None to delete it."""
        for item_id, item in items:
            updates = [] if item is None else [item_record(item_id, ItemUpdate(*item), 0)]
            asyncio.run(self.live.edit_items(updates, [item_id] * (item is None)))

    def erase(self, user_id):
        asyncio.run(self.live.erase(user_id))

    def rank(self, ranking_id, user_id, time, shown, **more):
        async def record():
            usual = {"backend": "b", "bundle": None, "latency_ms": 1, "retrieved": Entries(shown)}
            named = {"ranking_id": ranking_id, "user_id": user_id, "time": time, "shown": shown}
            self.live.record(Ranked(**usual | named | more))
            await asyncio.sleep(0)

        asyncio.run(record())

    def history(self, user_id, time=None):
        found = self.live.history(asyncio.run(self.live.person(user_id, None, time)), time)
        times = [None] * len(found) if found.times is None else found.times.tolist()
        return list(zip(found.ids, times, found.types or [None] * len(found), strict=True))

    def held(self, user_id):
        return json.loads(self.live.held_on(user_id))

    def counts(self, counter="events", bundle=0):
        activity = self.served[bundle].activity
        table, total = getattr(activity, counter).table, FIRST - 1
        rows = {item: activity.row(item) for item in (*TITLES, "new")}
        counts = {item: table[row, total] for item, row in rows.items() if 0 <= row < len(table)}
        return {item: count for item, count in counts.items() if count}


@contextmanager
def worker(state, *bundles, **settings):
    served = [Resources(Catalog(each.items), each) for each in map(Bundle, bundles)] or [
        Resources()
    ]
    live = Live(LiveSettings(state=state, **settings), served, Metrics())
    try:
        yield Worker(live, served)
    finally:
        live.close()
