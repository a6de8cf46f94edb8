"""The tables about one cases file and protocol."""

from collections.abc import Iterator

from nextrank_bench import formats
from nextrank_bench.analysis.decision import standing
from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.analysis.verdict import disagreement
from nextrank_bench.report.document import Table, Value, pivot
from nextrank_bench.results import Row
from nextrank_bench.settings import CONTROLS

METRICS = {"ndcg_at_10": "NDCG@10", "hr_at_10": "HR@10", "mrr": "MRR"}


def quality(rows: list[Row], metric: str) -> Table:
    backends = [row for row in rows if row["label"] not in CONTROLS]
    best = {
        k: max(row[metric] or 0 for row in same)
        for k, same in grouped(backends, lambda row: row["k"]).items()
    }

    def value(row: Row) -> Value:
        text, tie_aware = formats.fixed(row[metric]), formats.fixed(row["tie_aware"][metric])
        strong = row["label"] not in CONTROLS and row[metric] == best[row["k"]]
        return Value(text, "" if tie_aware == text else f"(tie-aware {tie_aware})", strong)

    note = "The best backend is in bold. The tie-aware figure is shown where it differs."
    table = pivot(METRICS[metric], rows, value, note, folded=metric != "ndcg_at_10")
    controls = [row for row in rows if row["label"] == "retriever"]
    for name, spec in (("users", ","), ("cases", ","), ("coverage", ".1%")):
        figures = [format(row[name], spec) for row in controls]
        table.rows.append([Value(text, quiet=True) for text in (name, *figures)])
    return table


def lift(rows: list[Row]) -> Table:
    note = (
        "NDCG@10 as a multiple of the retriever's, with its 95% paired bootstrap interval. Each "
        "interval is taken alone; the next table allows for the number of comparisons."
    )
    return pivot(
        "Lift over the retriever", rows, lambda row: _with_interval(formats.lift(row)), note
    )


def all_users(rows: list[Row]) -> Iterator[Table]:
    if any(row["all_users"]["ndcg_at_10"] is not None for row in rows):
        yield pivot(
            "NDCG@10 over all users",
            rows,
            lambda row: Value(formats.fixed(row["all_users"]["ndcg_at_10"], ".4f")),
            "Every target counts here, and a case with none retrieved scores zero.",
            folded=True,
        )


def auc(rows: list[Row]) -> Iterator[Table]:
    if any(row["auc"] is not None for row in rows):
        note = "The chance that a target is ranked above another candidate, averaged over lists."
        yield pivot("AUC", rows, lambda row: Value(formats.fixed(row["auc"])), note, folded=True)


def significance(rows: list[Row], quality: list[Row]) -> Iterator[Table]:
    def value(row: Row) -> Value:
        word = standing(row) + " \N{DAGGER}" * bool(disagreement(row))
        detail = f"{formats.interval(row['difference_ci'])} p={row['p_holm']:.4f}"
        return Value(f"{row['difference']:+.3f} {word}", detail, row["significant"])

    rules = {row["label"] for row in quality if row["kind"] == "rule"}
    for reference, tests in grouped(rows, lambda row: row["reference"]).items():
        note = (
            "Mean paired difference with its unadjusted 95% bootstrap interval, and the sign-flip "
            f"p-value after Holm's correction for the table's {formats.count(len(tests), 'test')}. "
            "Better and worse need p < 0.05."
        )
        note += "".join(f" \N{DAGGER}{why}" for why in sorted({*map(disagreement, tests)} - {""}))
        title = f"NDCG@10 minus that of {reference}"
        yield pivot(title, tests, value, note, folded=reference in rules)


def latency(rows: list[Row]) -> Iterator[Table]:
    def quartiles(ms: Row, about_p99: str = "") -> Value:
        if ms["p50"] is None:
            return Value(formats.MISSING)
        p25, p50, p75, p99 = (formats.ms(ms[name]) for name in ("p25", "p50", "p75", "p99"))
        return Value(p50, f"[{p25}, {p75}] p99 {p99} {about_p99}".strip())

    def end_to_end(row: Row) -> Value:
        about_p99 = formats.ms_interval(row["p99_ms_ci"])
        if formats.thin_tail(row):
            about_p99 = f"(too few: {row['timed_requests']:,})"
        return quartiles(row["latency_ms"], about_p99)._replace(strong=row["pareto"])

    backends = [row for row in rows if row["label"] not in CONTROLS]
    yield pivot(
        "Latency end to end, ms",
        backends,
        end_to_end,
        "Median [quartiles] as the client saw it, and the 99th percentile with its 95% interval, "
        "which takes 368 requests. Bold: on the frontier of quality and median latency.",
    )
    yield pivot(
        "Latency as the backend reported it, ms",
        backends,
        lambda row: quartiles(row["backend_latency_ms"]),
        "The successful attempt alone, without HTTP to the service, queueing or retries.",
        folded=True,
    )
    if paid := [row for row in backends if row["cost_per_1000_usd"] is not None]:
        yield pivot(
            "Cost per 1,000 requests",
            paid,
            lambda row: Value(formats.dollars(row["cost_per_1000_usd"])),
        )


def failures(rows: list[Row]) -> Iterator[Table]:
    def value(row: Row) -> Value:
        causes = [f"{code} {times:,}" for code, times in row["errors"].items()]
        causes += [f"{row['unsent']:,} not sent"] if row["unsent"] else []
        return Value(f"{row['failed']:,}", f"({', '.join(causes)})" if causes else "")

    affected = {row["label"] for row in rows if row["failed"] or row["unsent"]}
    if affected:
        note = (
            "These cases are left out for every method. A backend with no answer at some K is left "
            "out there itself."
        )
        yield pivot("Failed requests", [r for r in rows if r["label"] in affected], value, note)


def lists(rows: list[Row]) -> Iterator[Table]:
    note = (
        "Over the top 10 of each list. Variety is the mean unlikeness of two items in a list, from "
        "0 to 1, by their titles' words, categories and text attributes. Novelty is the mean of "
        "-log2 of an item's share of past events."
    )
    columns = [" ".join(name.split()) for name in formats.LIST_COLUMNS]
    for k, same in grouped(rows, lambda row: row["k"]).items():
        lines = [
            [
                Value(row["label"]),
                *(_with_interval(cell(row)) for cell in formats.LIST_COLUMNS.values()),
            ]
            for row in same
        ]
        ruled = any(row["scenario"] for row in same)
        title = "What rules cost and buy" if ruled else "What the lists hold"
        yield Table(f"{title}, K={k}", ["Method", *columns], lines, note)


def _with_interval(text: str) -> Value:
    figure, _, ends = text.partition(" ")
    return Value(figure, ends)
