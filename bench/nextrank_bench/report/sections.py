"""What a report says, and in which order."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from nextrank_bench import formats
from nextrank_bench.analysis.findings import Findings
from nextrank_bench.analysis.grouping import block_of, grouped
from nextrank_bench.report import published, robustness, tables
from nextrank_bench.report.document import (
    Intervals,
    Paragraph,
    Part,
    Plot,
    Section,
    Span,
    Table,
    Value,
    pivot,
)
from nextrank_bench.report.opening import opening
from nextrank_bench.report.plots import Plotter
from nextrank_bench.report.runs import run_parts
from nextrank_bench.report.slices import slice_parts
from nextrank_bench.results import Row

PER_BLOCK = ("quality", "significance", "slices", "scenarios", "robustness", "order_tests")
PAPER_TABLES = {"ndcg_at_10": 2, "mrr": 5, "hr_at_10": 6}
PROTOCOLS = {
    "natural": (
        "Each backend reranks the retriever's real top K. Figures are over the cases with a target "
        "in it, and coverage is their share of the cases that have a target."
    ),
    "catalog": (
        "Each backend recommends K items from the whole catalog, and every target counts. The "
        "retriever is the top K of the lists in the cases file, or zero where there are none."
    ),
    "paper": (
        "Each list is the target and the retriever's K-1 best other items, shuffled. A target that "
        "the retriever ranked below K is then the list's worst item in the retriever's eyes, so "
        "disagreeing with the retriever is rewarded. The reversed control shows how much: it only "
        "turns the retriever's order upside down, and knows nothing more. A lift here does not "
        "carry over to production; compare with random, and decide on the natural protocol."
    ),
}


def sections(findings: Findings, with_published: bool, notes: Sequence[str]) -> list[Section]:
    plotter = Plotter(findings["quality"])
    by_block = {name: grouped(findings[name], block_of) for name in PER_BLOCK}
    result = [Section("Decision", list(opening(findings, notes)))]
    for block in by_block["quality"]:
        dataset, _, protocol, sample = block
        rows = _best_first({name: by_block[name].get(block, []) for name in PER_BLOCK})
        parts = _block(rows, plotter, dataset if with_published and protocol == "paper" else "")
        retriever = formats.lists_from(rows["quality"][0])
        subtitle = ", ".join(filter(None, (retriever, f"{protocol} protocol", sample)))
        result.append(Section(dataset, list(parts), subtitle))
    if findings["retrievers"]:
        result.append(Section("Across retrievers", list(_retrievers(findings["retrievers"]))))
    if with_published:
        result.append(published.section())
    return [*result, Section("Runs and rules", list(run_parts(findings["runs"])))]


def _best_first(found: Findings) -> Findings:
    """Puts methods in one order for all of a block's tables: the controls, then by NDCG@10."""
    places = {
        label: 0
        if rows[0]["kind"] == "control"
        else 2 - fmean(row["ndcg_at_10"] or 0 for row in rows)
        for label, rows in grouped(found["quality"], lambda row: row["label"]).items()
    }
    return {
        name: sorted(rows, key=lambda row: (row["k"], places.get(row["label"], 2)))
        for name, rows in found.items()
    }


def _block(found: Findings, plotter: Plotter, domain: str) -> Iterator[Part]:
    """`domain` names the published figures to show beside these."""
    rows = found["quality"]
    scored = [row for row in rows if row["users"]]
    yield Paragraph(PROTOCOLS[rows[0]["protocol"]])
    if leaked := dict.fromkeys(row["label"] for row in rows if row["possibly_leaked"]):
        text = f"Possibly leaked, for the reason under Runs and rules: {', '.join(leaked)}."
        yield Paragraph(text, warning=True)
    yield from tables.failures(rows)
    if not scored:
        return
    yield from tables.lists(found["scenarios"])
    yield from slice_parts(found["slices"], scored)
    yield _quality_plot(scored)
    for metric, number in PAPER_TABLES.items():
        yield tables.quality(rows, metric)
        yield from published.beside(domain, number, folded=metric != "ndcg_at_10")
    yield from tables.auc(rows)
    yield from tables.all_cases(rows)
    yield from tables.new_picks(rows)
    yield tables.lift(rows)
    yield from tables.significance(found["significance"], rows)
    note = "The line joins the reliable backends that no other beats on both quality and latency."
    yield Plot("Quality against latency", plotter.frontier(scored, "p99"), note)
    yield Plot("Quality against median latency", plotter.frontier(scored, "p50"), note, folded=True)
    yield from tables.latency(rows)
    yield from published.beside(domain, 9)
    if found["robustness"]:
        yield from robustness.stability(found["robustness"])
        yield from robustness.order_tests(found["order_tests"])
        yield from published.beside(domain, 4) + published.beside(domain, 8)


def _quality_plot(rows: list[Row]) -> Intervals:
    spans = [
        Span(
            row["label"],
            row["ndcg_at_10"],
            row["ndcg_at_10_ci"]["low"],
            row["ndcg_at_10_ci"]["high"],
            f"{row['ndcg_at_10']:.3f} {formats.interval(row['ndcg_at_10_ci'])}",
            group=formats.size(row),
            quiet=row["kind"] == "control",
        )
        for row in rows
    ]
    note = (
        "NDCG@10 with 95% bootstrap intervals. Two that overlap can still differ, as the tests "
        "compare methods case by case."
    )
    return Intervals("Quality", spans, note=note)


def _retrievers(rows: list[Row]) -> Iterator[Table]:
    groups = grouped(rows, lambda row: (row["dataset"], row["protocol"], row["retrievers"]))
    for (dataset, protocol, names), same in groups.items():
        yield pivot(
            f"NDCG@10 on {dataset} under {names}, {protocol} protocol",
            sorted(same, key=lambda row: row["k"]),
            lambda row: Value(formats.fixed(row["ndcg_at_10"])),
            "On the cases that are eligible under all, with the same history and target.",
            down=lambda row: (row["retriever"], row["label"]),
            across=lambda row: f"K={row['k']} ({formats.count(row['cases'], 'case')})",
            headings=("Retriever", "Method"),
        )
