"""Runs every compiled function that an engine needs, so that no request waits for a compiler."""

import numpy as np

from nextrank.backends.base import Query
from nextrank.backends.threaded import ThreadedBackend
from nextrank.engine.engine import Engine
from nextrank.engine.retrieving import retriever, rulebook
from nextrank.http.bodies import count_values
from nextrank.rules.parsing import parse_rules
from nextrank.schema.activity import Activity
from nextrank.schema.columns import Entries
from nextrank.schema.times import read_times

EVERY_COMPILED_RULE = {
    "exclude": ["another"],
    "boost": [{"where": {}, "by": 2}],
    "diversity": 1,
    "max_per": [{"attribute": "id", "count": 1}],
}


def warm_up(engine: Engine) -> None:
    """Compile each function, or load it from the cache. This also indexes the catalogs."""
    for served in engine.backends.values():
        backend, bundle = served.backend, served.resources.bundle
        if bundle and backend.trained_items and isinstance(backend, ThreadedBackend):
            ids = list(bundle.items.ids[: min(backend.trained_items, 12)])
            items = served.resources.catalog.items(Entries(ids))
            with bundle.blamed():
                backend.compute(Query(items, items, np.full(len(ids), np.nan), explain=True))
    for resources in engine.all_resources():
        one = Entries([next(resources.catalog.ids(), "")])
        rules, items = parse_rules(EVERY_COMPILED_RULE), resources.catalog.items(one)
        rulebook(resources).apply(rules, items, one).arrange(np.arange(1))
        retriever(resources).try_sources(one)
        if resources.bundle and resources.bundle.users:
            resources.bundle.users.holds([], [], np.zeros(0), [])
    Activity({}, (), ()).add_events(["an item"], np.zeros(1), [None])
    read_times(["2024-05-01"])
    count_values(b"")
