"""What to deploy within a latency budget. A step up from something simpler needs evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.results import Row

# A backend that fails more of its requests than this has no 99th percentile of latency.
MOST_FAILED = 0.01


@dataclass
class Decision:
    rows: Sequence[Row]  # one panel's quality
    tests: Mapping[tuple[str, str], Row]  # by label and reference
    budget_ms: float | None  # for the 99th percentile

    @cached_property
    def retriever(self) -> Row:
        return next(row for row in self.rows if row["label"] == "retriever")

    @property
    def has_retriever(self) -> bool:
        return bool(self.retriever["list_source"] != "none")

    @cached_property
    def entrants(self) -> list[Row]:
        """The models and simple rules. A scenario's rules are not chosen for accuracy."""
        return [row for row in self.rows if row["kind"] in ("model", "rule")]

    @cached_property
    def unreliable(self) -> list[Row]:
        return [row for row in self.entrants if is_unreliable(row)]

    @cached_property
    def backends(self) -> list[Row]:
        """The entrants that could be compared, best first."""
        timed = [row for row in self.entrants if row["timed_requests"]]
        return sorted(timed, key=_merit, reverse=True)

    @cached_property
    def affordable(self) -> list[Row]:
        limit = self.budget_ms
        return [row for row in self.backends if limit is None or row["latency_ms"]["p99"] <= limit]

    @cached_property
    def model(self) -> Row | None:
        return self._best("model")

    @cached_property
    def rule(self) -> Row | None:
        return self._best("rule")

    @cached_property
    def choice(self) -> Row:
        model, rule, retriever = self.model, self.rule, self.retriever
        if rule and self.beats(rule, retriever):
            return model if model and self.beats(model, rule) else rule
        if model and self.beats(model, retriever):
            return rule if rule and rule["ndcg_at_10"] >= model["ndcg_at_10"] else model
        return retriever

    @cached_property
    def at_any_latency(self) -> "Decision":
        return replace(self, budget_ms=None)

    @property
    def possibly_leaked(self) -> bool:
        return any(row["possibly_leaked"] for row in (*self.affordable[:1], self.choice))

    @property
    def rests_on_leak(self) -> bool:
        """A leak flatters a backend, so one that loses in spite of it has still lost."""
        ahead = any(row["ndcg_at_10"] > self.retriever["ndcg_at_10"] for row in self.affordable)
        return self.possibly_leaked and ahead

    @property
    def needed_retries(self) -> bool:
        """Whether the choice is reliable only because a resumed run sent its failures again."""
        choice = self.choice
        return bool(choice["failed"] + choice["retried"] > MOST_FAILED * choice["requests"])

    @property
    def is_ready(self) -> bool:
        """Whether the choice is a backend that beat a rival, with nothing to look into first."""
        if self.choice is self.retriever or self.possibly_leaked or self.needed_retries:
            return False
        if self.has_retriever or self.choice is self.rule:
            return True
        return bool(self.rule and self.beats(self.choice, self.rule))

    def test(self, row: Row, reference: Row) -> Row:
        return self.tests[row["label"], reference["label"]]

    def beats(self, row: Row, reference: Row) -> bool:
        return standing(self.test(row, reference)) == "better"

    def _best(self, kind: str) -> Row | None:
        reliable = (row for row in self.affordable if not is_unreliable(row))
        return next((row for row in reliable if row["kind"] == kind), None)


def is_unreliable(row: Row) -> bool:
    return bool(row["failed"] and row["failed_share"] > MOST_FAILED)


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
