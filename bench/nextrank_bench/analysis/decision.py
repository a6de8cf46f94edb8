"""What to deploy within a latency budget. A step up from something simpler needs evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.results import Row


@dataclass
class Decision:
    rows: Sequence[Row]  # one panel's quality
    tests: Mapping[tuple[str, str], Row]  # by label and reference
    budget_ms: float | None  # for the 99th percentile

    @cached_property
    def retriever(self) -> Row:
        return next(row for row in self.rows if row["label"] == "retriever")

    @cached_property
    def backends(self) -> list[Row]:
        """Best first. A scenario is left out: its rules are not chosen for accuracy."""
        timed = [row for row in self.rows if row["timed_requests"] and row["kind"] != "scenario"]
        return sorted(timed, key=_merit, reverse=True)

    @cached_property
    def affordable(self) -> list[Row]:
        limit = self.budget_ms
        return [row for row in self.backends if limit is None or row["latency_ms"]["p99"] <= limit]

    @cached_property
    def model(self) -> Row | None:
        return next((row for row in self.affordable if row["kind"] == "model"), None)

    @cached_property
    def rule(self) -> Row | None:
        return next((row for row in self.affordable if row["kind"] == "rule"), None)

    @cached_property
    def choice(self) -> Row:
        model, rule, retriever = self.model, self.rule, self.retriever
        if rule and self.beats(rule, retriever):
            return model if model and self.beats(model, rule) else rule
        if model and self.beats(model, retriever):
            return rule if rule and rule["ndcg_at_10"] >= model["ndcg_at_10"] else model
        return retriever

    def test(self, row: Row, reference: Row) -> Row:
        return self.tests[row["label"], reference["label"]]

    def beats(self, row: Row, reference: Row) -> bool:
        return standing(self.test(row, reference)) == "better"


def leading(verdicts: list[Row]) -> list[Row]:
    """For each cases file, the verdict nearest to production."""

    def nearness(row: Row) -> tuple[int, ...]:
        return (
            bool(row["best_at_any_latency"]),
            row["protocol"] == "natural",
            row["k"],
            row["users"],
        )

    return [max(same, key=nearness) for same in grouped(verdicts, _subject).values()]


def standing(test: Row) -> str:
    if not test["significant"]:
        return "unclear"
    return "better" if test["difference"] > 0 else "worse"


def _subject(verdict: Row) -> tuple[object, ...]:
    return verdict["dataset"], verdict["retriever"], verdict["protocol"] == "catalog"


def _merit(row: Row) -> tuple[float, ...]:
    return row["ndcg_at_10"], -(row["cost_per_1000_usd"] or 0), -row["latency_ms"]["p50"]
