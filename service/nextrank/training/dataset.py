"""Events and items on one numbering, split for training."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nextrank.catalog import StoredItems
from nextrank.data.options import Holdout
from nextrank.fitting.split import Stage, hold_out
from nextrank.schema.events import EventLog, Sequences
from nextrank.schema.items import ItemData, ItemText


@dataclass(frozen=True)
class Dataset:
    """Rows are the items with training events, then the catalog's others, then held-out ones.

    The last kind is not in `catalog`, so nothing in a bundle's models depends on held-out events.
    """

    user_ids: list[str]
    item_ids: list[str]
    trained_items: int
    catalog: StoredItems
    test: Stage
    fingerprint: str


def build_dataset(log: EventLog, texts: Mapping[str, ItemText], holdout: Holdout) -> Dataset:
    trained = [log.item_ids[i] for i in np.unique(hold_out(log, holdout).visible.items)]
    stored = trained + sorted(texts.keys() - set(trained))
    item_ids = stored + sorted(set(log.item_ids) - set(stored))
    rows = {item_id: row for row, item_id in enumerate(item_ids)}
    renumbered = np.array([rows[item_id] for item_id in log.item_ids])[log.sequences.items]
    sequences = Sequences(log.sequences.offsets, renumbered)
    catalog = StoredItems.pack(stored, {key: ItemData(text) for key, text in texts.items()})

    digest = hashlib.sha256("\n".join(log.user_ids + item_ids).encode())
    for array in (sequences.offsets, sequences.items, catalog.lines):
        digest.update(array.data)
    test = hold_out(replace(log, item_ids=item_ids, sequences=sequences), holdout)
    return Dataset(log.user_ids, item_ids, len(trained), catalog, test, digest.hexdigest()[:16])


def repeat_rate(sequences: Sequences) -> float:
    """The share of events, after each user's first, whose item that user already had."""
    pairs = np.sort(sequences.users << 32 | sequences.items)
    later_events = len(pairs) - int(np.count_nonzero(sequences.lengths))
    return float(np.count_nonzero(pairs[1:] == pairs[:-1]) / max(later_events, 1))
