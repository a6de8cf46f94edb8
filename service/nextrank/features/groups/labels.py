"""Encodes string and list attributes: their common values, and their share of the user's items."""

from typing import NamedTuple

import numpy as np

from nextrank.features.encoding import Hashes, label_hash
from nextrank.features.group import Past, Signal
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats
from nextrank.numeric.compiled import kernel

PARTS = ("present", "own_share", "recent_share", "popularity", "in_context")
BUCKETS = 2**14


class Labels(NamedTuple):
    common_labels: Hashes  # [attributes, values], padded with zeros
    label_popularity: Floats  # [attributes, BUCKETS]
    decay: float = 0.8

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        return [
            Signal(
                f"attribute:{name}",
                (*PARTS, *(f"is:{value}" for value in values)),
                f"Its {name!r}, and the share of this user's items that have the same.",
            )
            for name, values in layout.attributes.labels.items()
        ]

    @classmethod
    def fit(cls, past: Past) -> "Labels":
        labels = past.attributes.labels[: past.items]
        popularity = np.zeros((labels.shape[1], BUCKETS), np.float32)
        for column, row in enumerate(popularity):
            items, slots = labels[:, column].nonzero()
            buckets = labels[items, column, slots] % BUCKETS
            events = np.bincount(buckets, past.counts[items], BUCKETS)
            row[:] = np.log1p(events / (np.bincount(buckets, past.counts[items] > 0, BUCKETS) + 1))
        return cls(common_hashes(past.layout.attributes.labels), popularity)

    def compute(self, lineup: Lineup, out: Floats) -> None:
        first, context = 0, lineup.context.labels.ravel()
        for column in range(len(self.common_labels)):
            common, parts = self.common_labels[column], out[first:]
            keys, shares = _own_shares(lineup.history.attributes.labels, column, self.decay)
            for c in range(len(lineup.rows)):
                labels = lineup.attributes.labels[c, column]
                count = label_count(labels)
                for at in range(count):
                    label, slot = labels[at], _slot(keys, labels[at])
                    parts[0, c] = 1
                    parts[1, c] += shares[slot, 0] / count
                    parts[2, c] += shares[slot, 1] / count
                    parts[3, c] += self.label_popularity[column, label % BUCKETS] / count
                    for other in range(len(context)):
                        parts[4, c] += context[other] == label
                    for other in range(len(common)):
                        if common[other] == label:
                            parts[len(PARTS) + other, c] = 1
            first += len(PARTS) + label_count(common)


def common_hashes(values: dict[str, list[str]]) -> Hashes:
    hashes = np.zeros((len(values), max(map(len, values.values()), default=0)), np.uint32)
    for row, names in zip(hashes, values.values(), strict=True):
        row[: len(names)] = list(map(label_hash, names))
    return hashes


@kernel
def label_count(labels: Hashes) -> int:
    count = 0
    for at in range(len(labels)):
        count += labels[at] != 0
    return count


@kernel
def _own_shares(history: Hashes, column: int, decay: float) -> tuple[Hashes, Floats]:
    """Return a hash table of the history's values, with their share of all and of recent items."""
    size = 2 * len(history) * history.shape[2] + 1
    keys, shares = np.zeros(size, np.uint32), np.zeros((size, 2), np.float32)
    weight = 1 - decay
    for event in range(len(history) - 1, -1, -1):
        for at in range(history.shape[2]):
            label = history[event, column, at]
            if label != 0:
                slot = _slot(keys, label)
                keys[slot] = label
                shares[slot, 0] += 1 / len(history)
                shares[slot, 1] += weight
        weight = max(weight * decay, 1e-20)
    return keys, shares


@kernel
def _slot(keys: Hashes, label: int) -> int:
    slot = label % len(keys)
    while keys[slot] and keys[slot] != label:
        slot = (slot + 1) % len(keys)
    return slot
