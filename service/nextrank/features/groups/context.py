"""Encodes the request's context, which is equal for all candidates but shifts what else counts."""

import math
from typing import NamedTuple

from nextrank.features.encoding import Hashes
from nextrank.features.group import Past, Signal, fill, quantile_rank, quantiles, signed_log
from nextrank.features.groups.labels import common_hashes, label_count
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats

PARTS = ("present", "rank", "log")


class Context(NamedTuple):
    context_knots: Floats
    common_contexts: Hashes

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        columns = layout.context
        parts = dict.fromkeys(columns.numbers, PARTS) | {
            name: tuple(f"is:{value}" for value in common)
            for name, common in columns.labels.items()
        }
        return [Signal(f"context:{n}", parts[n], f"It suits the request's {n!r}.") for n in parts]

    @classmethod
    def fit(cls, past: Past) -> "Context":
        return cls(quantiles(past.contexts.numbers), common_hashes(past.layout.context.labels))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        first = 0
        for column in range(len(self.context_knots)):
            value = lineup.context.numbers[0, column]
            if not math.isnan(value):
                fill(out[first], 1.0)
                fill(out[first + 1], quantile_rank(self.context_knots[column], value))
                fill(out[first + 2], signed_log(value))
            first += len(PARTS)
        for column in range(len(self.common_contexts)):
            common, labels = self.common_contexts[column], lineup.context.labels[0, column]
            for other in range(label_count(common)):
                for at in range(len(labels)):
                    if labels[at] == common[other]:
                        fill(out[first + other], 1.0)
            first += label_count(common)
