"""The tables about the order in which candidates are sent."""

from collections.abc import Iterator

from nextrank_bench import formats
from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.report.document import Table, Value, pivot
from nextrank_bench.results import Row

STABILITY = {
    "mean_ndcg_at_10": "Mean NDCG@10",
    "mean_abs_delta_ndcg": "Mean change",
    "hit_flip_rate": "Hit@10 flip rate",
    "informative_mean_abs_delta_ndcg": "Inf. mean change",
    "informative_unchanged_rate": "Inf. unchanged",
    "informative_users": "Inf. cases",
    "rerun_mean_abs_delta_ndcg": "Rerun change",
    "rerun_rank_changed_rate": "Rerun rank changed",
}


def stability(rows: list[Row]) -> Iterator[Table]:
    for ties, same in grouped(rows, lambda row: row["ties"]).items():
        lines = [
            [
                *map(Value, (row["label"], row["order"], str(row["k"]), f"{row['cases']:,}")),
                *(
                    Value(formats.fixed(row[name], "," if name.endswith("users") else ".3f"))
                    for name in STABILITY
                ),
            ]
            for row in sorted(same, key=lambda row: (row["label"], row["order"] != "given"))
        ]
        counts = " or ".join(sorted({str(row["permutations"]) for row in same}))
        note = (
            f"Each list was sent in {counts} permutations; a change is a case's |Δ NDCG@10| "
            "between two of them. Informative (Inf.) cases score above zero under at least one. "
            "The rerun sent the original list again, so order does not explain its change."
        )
        if ties == "tie-aware":
            note += " The flip rate here is the mean absolute change in expected Hit@10."
        columns = ["Backend", "Order", "K", "Cases", *STABILITY.values()]
        yield Table(f"Order robustness, {ties}", columns, lines, note, 2, ties == "tie-aware")


def order_tests(rows: list[Row]) -> Iterator[Table]:
    for order, tests in grouped(rows, lambda row: row["order"]).items():
        found = sum(row["significant"] for row in tests)
        yield pivot(
            f"Mean NDCG@10 between permutations, {order} order: {found} of {len(tests)} differ",
            sorted(tests, key=lambda row: (row["k"], row["label"])),
            lambda row: Value(
                f"{row['difference']:+.3f}", f"p={row['p_holm']:.4f}", row["significant"]
            ),
            "Sign-flip tests, Holm-corrected over this table. Permutation 0 is the original.",
            down=lambda row: (row["label"], row["pair"]),
            headings=("Backend", "Permutations"),
            folded=True,
        )
