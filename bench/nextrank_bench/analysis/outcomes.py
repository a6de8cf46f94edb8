"""Where one method put the targets of each case, and the metrics that follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextrank_bench import metrics
from nextrank_bench.metrics import Floats, Metrics, Span
from nextrank_bench.results import Record

Ranks = tuple[int | None, ...]  # of a case's targets; None for one that was not returned
Spans = tuple[Span | None, ...]


@dataclass
class Outcome:
    ranks: Sequence[Ranks]
    sizes: Sequence[int] | None = None  # of the lists that were sent
    records: Sequence[Record] = ()

    @cached_property
    def spans(self) -> list[Spans]:
        return [tuple((rank, rank) if rank else None for rank in case) for case in self.ranks]

    @cached_property
    def returned(self) -> Metrics:
        return metrics.measure(self.spans)

    @cached_property
    def tie_aware(self) -> Metrics:
        if not any(record.target_ties for record in self.records):
            return self.returned
        return metrics.measure(
            tuple(tie or span for tie, span in zip(record.target_ties, spans, strict=True))
            if record.target_ties
            else spans
            for record, spans in zip(self.records, self.spans, strict=True)
        )

    @cached_property
    def auc(self) -> Floats:
        """NaN for a list that holds only targets, and where no list was sent."""
        if self.sizes is None:
            return np.full(len(self.ranks), np.nan)
        removed = [record.removed for record in self.records] or [0] * len(self.ranks)
        lists = zip(self.ranks, self.sizes, removed, strict=True)
        return np.array([metrics.auc(ranks, size, size - gone) for ranks, size, gone in lists])


class Chance(Outcome):
    """The expectation of a random order."""

    @cached_property
    def spans(self) -> list[Spans]:
        return [((1, n),) * len(r) for r, n in zip(self.ranks, self.sizes or (), strict=True)]

    @cached_property
    def auc(self) -> Floats:
        return np.where(np.isnan(Outcome(self.ranks, self.sizes).auc), np.nan, 0.5)


def outcome_of(records: Sequence[Record], sizes: Sequence[int] | None = None) -> Outcome:
    return Outcome([record.target_ranks for record in records], sizes, records)


def controls(ranks: Sequence[list[int]], sizes: Sequence[int]) -> dict[str, Outcome]:
    """From the retriever's ranks within each list."""
    forwards = [tuple(case) for case in ranks]
    backwards = [tuple(n + 1 - rank for rank in r) for r, n in zip(ranks, sizes, strict=True)]
    return {
        "random": Chance(forwards, sizes),
        "retriever": Outcome(forwards, sizes),
        "reversed": Outcome(backwards, sizes),
    }
