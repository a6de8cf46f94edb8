"""The tables about one cases file and protocol."""

from collections.abc import Iterator

from nextrank_bench import formats
from nextrank_bench.analysis.decision import is_unreliable, standing
from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.analysis.verdict import disagreement
from nextrank_bench.report.document import Table, Value, pivot
from nextrank_bench.results import Row
from nextrank_bench.settings import CONTROLS

METRICS = {"ndcg_at_10": "NDCG@10", "hr_at_10": "HR@10", "mrr": "MRR"}


def quality(rows: list[Row], metric: str) -> Table:
    by_k = grouped(rows, lambda row: row["k"]).values()
    best = [row for same in by_k for row in _highest(same, metric)]

    def value(row: Row) -> Value:
        text, tie_aware = formats.fixed(row[metric]), formats.fixed(row["tie_aware"][metric])
        details = [] if tie_aware == text else [f"tie-aware {tie_aware}"]
        if is_unreliable(row):
            details.append(f"failed {formats.share(row['failed_share'])}")
        return Value(text, f"({', '.join(details)})" if details else "", row in best)

    note = (
        "The highest figure among the retriever and the reliable backends is in bold. "
        "The tie-aware figure is shown where it differs."
    )
    table = pivot(METRICS[metric], rows, value, note, folded=metric != "ndcg_at_10")
    controls = [row for row in rows if row["label"] == "retriever"]
    for name, spec in (("users", ","), ("cases", ","), ("coverage", ".1%")):
        figures = [format(row[name], spec) for row in controls]
        table.rows.append([Value(text, quiet=True) for text in (name, *figures)])
    return table


def _highest(rows: list[Row], metric: str) -> list[Row]:
    """Return the rows of one K that lead. A backend must pass the retriever to lead."""
    retriever = next(row for row in rows if row["label"] == "retriever")
    rivals = [row for row in rows if row["kind"] != "control" and not is_unreliable(row)]
    top = max(row[metric] or 0 for row in (retriever, *rivals))
    if not top:
        return []
    return [retriever] if retriever[metric] == top else [r for r in rivals if r[metric] == top]


def lift(rows: list[Row]) -> Table:
    note = (
        "NDCG@10 as a multiple of the retriever's, with its 95% paired bootstrap interval. Each "
        "interval is taken alone; the next table allows for the number of comparisons."
    )
    return pivot(
        "Lift over the retriever", rows, lambda row: _with_interval(formats.lift(row)), note
    )


def all_cases(rows: list[Row]) -> Iterator[Table]:
    if any(row["all_users"]["ndcg_at_10"] is not None for row in rows):
        yield pivot(
            "NDCG@10 over all cases",
            rows,
            lambda row: Value(formats.fixed(row["all_users"]["ndcg_at_10"], ".4f")),
            "Every target counts here, and a case with none retrieved scores zero.",
            folded=True,
        )


def new_picks(rows: list[Row]) -> Iterator[Table]:
    if known := [row for row in rows if row["new_to_user"] is not None]:
        yield pivot(
            "Picks that were new to the user",
            known,
            lambda row: Value(formats.share(row["new_to_user"])),
            "The share of each list's top 10 that was not in the user's history.",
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
        return Value(f"{row['difference']:+.3f} {word}", detail, standing(row) == "better")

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
        loses = row["lift"] is not None and row["lift"] <= 1
        return quartiles(row["latency_ms"], about_p99)._replace(strong=row["pareto"] and not loses)

    backends = [row for row in rows if row["label"] not in CONTROLS]
    yield pivot(
        "Latency end to end, ms",
        backends,
        end_to_end,
        "Median [quartiles] as the client saw it, and the 99th percentile with its 95% interval, "
        "which takes 368 requests. A backend is in bold if it is reliable, scores above the "
        "retriever, and lies on the frontier of quality and median latency.",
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
        failed = f"{row['failed']:,} of {row['requests']:,}"
        return Value(failed, f"({', '.join(causes)})" if causes else "")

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
