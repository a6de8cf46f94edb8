"""Event logs from plain rows."""

import numpy as np

from nextrank.schema.events import EventLog
from nextrank.schema.sequences import Sequences


def as_log(events):
    """`events` are rows of a user, an item, a time and a type."""
    users, items, times, types = zip(*sorted(events, key=lambda e: (e[0], e[2])), strict=True)
    user_ids, counts = np.unique(users, return_counts=True)
    item_ids, rows = np.unique(items, return_inverse=True)
    names, kinds = np.unique([kind or "" for kind in types], return_inverse=True)
    return EventLog(
        user_ids.tolist(),
        item_ids.tolist(),
        Sequences(np.cumsum([0, *counts]), rows),
        np.array(times, np.float64),
        kinds if any(types) else None,
        tuple(names.tolist()) if any(types) else (),
    )
