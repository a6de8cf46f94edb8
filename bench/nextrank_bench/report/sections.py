"""What a report says, and in which order."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from nextrank_bench import formats
from nextrank_bench.analysis.decision import leading
from nextrank_bench.analysis.findings import Findings
from nextrank_bench.analysis.grouping import block_of, grouped
from nextrank_bench.report import published, tables
from nextrank_bench.report.document import (
    Paragraph,
    Part,
    Plot,
    Section,
    Table,
    Value,
    Verdict,
    pivot,
)
from nextrank_bench.report.plots import Plotter
from nextrank_bench.results import Row
from nextrank_bench.settings import CONTROLS

PER_BLOCK = ("quality", "significance", "slices", "robustness", "order_tests")
PAPER_TABLES = {"ndcg_at_10": 2, "mrr": 5, "hr_at_10": 6}
PROTOCOLS = {
    "natural": (
        "Each backend reranks the retriever's real top K. Figures are over the users whose target "
        "is in it, and coverage is their share of the cases file."
    ),
    "paper": (
        "Each list is the target and the retriever's K-1 best other items, shuffled. A target that "
        "the retriever ranked below K is then the list's worst item in the retriever's eyes, so "
        "disagreeing with the retriever is rewarded. The reversed control shows how much: it only "
        "turns the retriever's order upside down, and knows nothing more. A lift here does not "
        "carry over to production; compare with random, and decide on the natural protocol."
    ),
}
RULES = (
    "Every method in a table saw the same users and candidates, with fallback and caches off. "
    "random is the expectation of a random order, retriever is the retriever's own order, and "
    "reversed is that order backwards. Tie-aware figures are expectations over random orders of "
    "equal scores. Intervals and tests use 10,000 draws over users.",
    "Seen items: the bench filters nothing. A target that is also in the user's history counts "
    "like any other, and is a miss in coverage if the retriever masked it. Repeats, below, is "
    "whether the bundle's own cases and training lists keep or mask such items.",
)


def sections(findings: Findings, with_published: bool, notes: Sequence[str]) -> list[Section]:
    plotter = Plotter(findings["quality"])
    by_block = {name: grouped(findings[name], block_of) for name in PER_BLOCK}
    result = [Section("Verdict", list(_opening(findings, notes)))]
    for block in by_block["quality"]:
        dataset, retriever, protocol, sample = block
        rows = _best_first({name: by_block[name].get(block, []) for name in PER_BLOCK})
        parts = _block(rows, plotter, dataset if with_published and protocol == "paper" else "")
        subtitle = ", ".join(
            filter(None, (f"{retriever} retriever", f"{protocol} protocol", sample))
        )
        result.append(Section(dataset, list(parts), subtitle))
    if findings["retrievers"]:
        result.append(Section("Across retrievers", list(_retrievers(findings["retrievers"]))))
    if with_published:
        result.append(published.section())
    return [*result, Section("Runs and rules", list(_runs(findings["runs"])))]


def _best_first(found: Findings) -> Findings:
    """Puts methods in one order for all of a block's tables: the controls, then by NDCG@10."""
    places = {
        label: 0 if label in CONTROLS else 2 - fmean(row["ndcg_at_10"] or 0 for row in rows)
        for label, rows in grouped(found["quality"], lambda row: row["label"]).items()
    }
    return {
        name: sorted(rows, key=lambda row: (row["k"], places.get(row["label"], 2)))
        for name, rows in found.items()
    }


def _opening(findings: Findings, notes: Sequence[str]) -> Iterator[Part]:
    verdicts = findings["verdicts"]
    for row in leading(verdicts):
        good = row["beats_retriever"] and not row["possibly_leaked"]
        yield Verdict(f"{formats.title(row)}, K={row['k']}", row["headline"], row["reasons"], good)
    if any(run["cautions"] for run in findings["runs"]):
        yield Paragraph(
            "Some runs had failures or warnings, which are listed under Runs and rules."
        )
    yield from (Paragraph(note, warning=True) for note in notes)
    yield pivot(
        f"The best backend with a 99th percentile within {verdicts[0]['budget_ms']:g} ms",
        sorted(verdicts, key=lambda row: row["k"]),
        _verdict_value,
        "With its lift over the retriever. Bold: significantly better than the retriever.",
        down=lambda row: (row["dataset"], row["retriever"], _protocol(row)),
        headings=("Data", "Retriever", "Protocol"),
    )


def _protocol(row: Row) -> str:
    return ", ".join(filter(None, (row["protocol"], row["sample"])))


def _verdict_value(row: Row) -> Value:
    lift = formats.lift({**row, "label": row["best"]}).partition(" ")[0] if row["best"] else ""
    leak = " possibly leaked" if row["possibly_leaked"] else ""
    return Value(row["best"] or "none", lift + leak, row["beats_retriever"])


def _block(found: Findings, plotter: Plotter, domain: str) -> Iterator[Part]:
    """`domain` names the published figures to show beside these."""
    rows = found["quality"]
    scored = [row for row in rows if row["users"]]
    yield Paragraph(PROTOCOLS[rows[0]["protocol"]])
    if leaked := dict.fromkeys(row["label"] for row in rows if row["possibly_leaked"]):
        text = (
            f"Possibly leaked, as the bundle was trained with --holdout none: {', '.join(leaked)}."
        )
        yield Paragraph(text, warning=True)
    yield from tables.failures(rows)
    if not scored:
        return
    yield Plot("Quality", plotter.quality(scored), "Lines are 95% bootstrap intervals.")
    for metric, number in PAPER_TABLES.items():
        yield tables.quality(rows, metric)
        yield from published.beside(domain, number, folded=metric != "ndcg_at_10")
    yield from tables.all_users(rows)
    yield tables.lift(rows)
    yield from tables.significance(found["significance"])
    note = "The line joins the backends that no other beats on both quality and latency."
    yield Plot("Quality against latency", plotter.frontier(scored), note)
    yield from tables.latency(rows)
    yield from published.beside(domain, 9)
    yield from tables.slices(found["slices"])
    if found["robustness"]:
        yield from tables.robustness(found["robustness"])
        yield from tables.order_tests(found["order_tests"])
        yield from published.beside(domain, 4) + published.beside(domain, 8)


def _retrievers(rows: list[Row]) -> Iterator[Table]:
    groups = grouped(rows, lambda row: (row["dataset"], row["protocol"], row["retrievers"]))
    for (dataset, protocol, names), same in groups.items():
        yield pivot(
            f"NDCG@10 on {dataset} under {names}, {protocol} protocol",
            sorted(same, key=lambda row: row["k"]),
            lambda row: Value(formats.fixed(row["ndcg_at_10"])),
            "On the users who are eligible under all, with the same history and target.",
            down=lambda row: (row["retriever"], row["label"]),
            across=lambda row: f"K={row['k']} (n={row['users']:,})",
            headings=("Retriever", "Method"),
        )


def _runs(runs: list[Row]) -> Iterator[Part]:
    yield from map(Paragraph, RULES)
    lines = [
        [
            Value(run["folder"], f"{run['started']}, {run['status']}"),
            Value(f"{run['dataset']}, {run['retriever']}", run["fingerprint"]),
            Value(run["protocol"], f"seed {run['seed']}, concurrency {run['concurrency']}"),
            _bundle_value(run["bundle"]),
            Value(str(run["bundle"]["repeats"] or formats.MISSING)),
            Value(f"{run['repeat_targets']:,} of {run['users']:,}"),
        ]
        for run in runs
    ]
    columns = ["Run", "Cases", "Protocol", "Bundle", "Repeats", "Targets in the history"]
    yield Table("Runs", columns, lines, text_columns=5)
    models = dict.fromkeys(
        (run["dataset"], *pair) for run in runs for pair in run["models"].items()
    )
    yield Table("Models", ["Data", "Backend", "Model"], [[*map(Value, m)] for m in models], "", 3)
    if noted := dict.fromkeys((run["folder"], text) for run in runs for text in run["cautions"]):
        yield Table("Cautions", ["Run", "Caution"], [[*map(Value, line)] for line in noted], "", 2)


def _bundle_value(bundle: Row) -> Value:
    if bundle["version"] is None:
        return Value("none")
    return Value(str(bundle["version"]), f"{bundle['recipe']} recipe, holdout {bundle['holdout']}")
