"""The report's first section: what to deploy, for a budget that the reader can change."""

import math
from collections.abc import Iterator, Sequence

from nextrank_bench import formats
from nextrank_bench.analysis.decision import is_unreliable, leading, standing
from nextrank_bench.analysis.findings import Findings
from nextrank_bench.analysis.grouping import grouped, panel_of
from nextrank_bench.report.document import (
    BudgetField,
    Budgets,
    Intervals,
    Paragraph,
    Part,
    Span,
    Table,
    Value,
    Verdict,
)
from nextrank_bench.results import Row

GAIN_NOTE = (
    "Paired differences with 95% intervals. Better and worse allow for every comparison made, "
    "so an interval can leave out zero while the result is unclear. p99 is the 99th percentile "
    "of latency, end to end; * marks one that rests on too few requests."
)


def opening(findings: Findings, notes: Sequence[str]) -> Iterator[Part]:
    verdicts = findings["verdicts"]
    budget_ms, firsts = verdicts[0]["budget_ms"], leading(verdicts)
    steps = {
        panel: list(_with_budgets(rows, budget_ms))
        for panel, rows in grouped(findings["budgets"], panel_of).items()
    }
    yield BudgetField(budget_ms)
    for first in firsts:
        for row, budgets in steps[panel_of(first)]:
            said = row["headline"], row["reasons"]
            yield Verdict(_about(row), *said, row["ready"], budgets, row["cautions"])
    if any(run["cautions"] for run in findings["runs"]):
        yield Paragraph("Before relying on this, read the cautions under Runs and rules.")
    yield from (Paragraph(note, warning=True) for note in notes)
    for first in firsts:
        if gains := _gains(findings, first):
            over = "" if first["list_source"] == "none" else " gained over the retriever"
            title = f"NDCG@10{over}: {_about(first)}"
            yield Intervals(title, gains, 0, GAIN_NOTE, folded=len(firsts) > 2)
    if len(steps) > len(firsts):
        every = [step for same in steps.values() for step in same]
        lines = [[Value(_about(row)), Value(row["headline"])] for row, _ in every]
        title, when = "Every comparison, at this budget", [budgets for _, budgets in every]
        yield Table(title, ["Cases", "Decision"], lines, text_columns=2, budgets=when)
    yield _by_budget([[row for row, _ in steps[panel_of(first)]] for first in firsts])


def _about(row: Row) -> str:
    return f"{formats.title(row)}, {formats.size(row)}"


def _with_budgets(steps: list[Row], budget_ms: float) -> Iterator[tuple[Row, Budgets]]:
    ends = [*(row["budget_ms"] for row in steps[1:]), math.inf]
    for row, end in zip(steps, ends, strict=True):
        yield row, Budgets(row["budget_ms"], end, row["budget_ms"] <= budget_ms < end)


def _gains(findings: Findings, verdict: Row) -> list[Span]:
    panel = panel_of(verdict)
    quality = {row["label"]: row for row in findings["quality"] if panel_of(row) == panel}
    tests = [
        test
        for test in findings["significance"]
        if panel_of(test) == panel and test["reference"] == "retriever"
    ]
    spans = []
    for test in sorted(tests, key=lambda test: -test["difference"]):
        row = quality[test["label"]]
        p99 = row["latency_ms"]["p99"]
        latency = "\N{NO-BREAK SPACE}".join(
            ("p99", formats.ms(p99) + "*" * formats.thin_tail(row), "ms")
        )
        text = f"{formats.difference(test)}, {standing(test)}; {latency}"
        if is_unreliable(row):
            text += f"; failed {formats.share(row['failed_share'])}"
        slow = Budgets(0, p99, verdict["budget_ms"] < p99)
        low, high = test["difference_ci"].values()
        spans.append(Span(row["label"], test["difference"], low, high, text, over_budget=slow))
    return spans


def _by_budget(ladders: list[list[Row]]) -> Table:
    lines = [
        [Value(_about(row)), Value(formats.ms(row["budget_ms"])), Value(row["deploy"] or "none")]
        for rows in ladders
        for before, row in zip([{"deploy": ""}, *rows], rows, strict=False)
        if before["deploy"] != row["deploy"]
    ]
    columns = ["Cases", "From a budget of, ms", "Use"]
    return Table("What to use at each budget", columns, lines, text_columns=3, folded=True)
