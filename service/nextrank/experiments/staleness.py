"""Metrics that show live traffic drifting from what a backend was trained on."""

import random
from itertools import cycle

from nextrank.bundle import Manifest
from nextrank.schema.columns import Items
from nextrank.telemetry.metrics import Metrics

ONE_REQUEST_IN = 32
CANDIDATES_SAMPLED = 8  # reading an item's attributes costs microseconds


class Staleness:
    def __init__(
        self, backend: str, manifest: Manifest, trained_items: int, metrics: Metrics
    ) -> None:
        self._trained_items = trained_items
        self._turns = cycle(range(ONE_REQUEST_IN))
        in_training = manifest.missing_attributes

        def fix(name: str, text: str, value: float | None, **labels: str) -> None:
            if value is not None:  # a format 1 bundle does not say
                gauge = metrics.gauge(name, text, "livemax", "backend", *labels)
                gauge(backend, *labels.values()).set(value)

        fix("trained_at_seconds", "When its bundle was trained.", manifest.trained_at)
        fix("learned_until_seconds", "The newest event that it learned.", manifest.learned_until)
        fix("training_new_item_ratio", "New targets in training.", manifest.new_item_share)
        for name, share in in_training.items():
            text = "Training's candidates without it."
            fix("training_missing_attribute_ratio", text, share, attribute=name)

        sampled = metrics.counter("sampled", "Those that were looked at.", "backend", "kind")
        new = metrics.counter("sampled_new", "Of those, unknown to training.", "backend", "kind")
        missing = metrics.counter(
            "sampled_missing_attributes", "Sampled items without it.", "backend", "attribute"
        )
        self._users, self._new_users = sampled(backend, "user"), new(backend, "user")
        self._items, self._new_items = sampled(backend, "item"), new(backend, "item")
        self._missing = {name: missing(backend, name) for name in in_training}

    def observe(self, history: Items, candidates: Items) -> None:
        """A user is new if training knew no item of their history."""
        if next(self._turns):
            return
        count = len(candidates)
        sample = candidates.take(random.sample(range(count), min(count, CANDIDATES_SAMPLED)))
        self._users.inc()
        self._new_users.inc(not self._trained(history))
        self._items.inc(len(sample))
        self._new_items.inc(len(sample) - self._trained(sample))
        present = (
            [sample.attributes(place) for place in range(len(sample))] if self._missing else []
        )
        for name, counter in self._missing.items():
            counter.inc(sum(name not in attributes for attributes in present))

    def _trained(self, items: Items) -> int:
        return int(((items.rows >= 0) & (items.rows < self._trained_items)).sum())
