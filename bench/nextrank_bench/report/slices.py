"""Where a model wins and loses."""

from collections.abc import Iterator

from nextrank_bench import formats
from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.report.document import Intervals, Part, Span, Value, pivot
from nextrank_bench.results import Row

NAMES = {
    ("user", "new"): "new users",
    ("user", "returning"): "returning users",
    ("item", "new"): "new items",
    ("item", "other"): "less popular items",
    ("item", "popular"): "popular items",
    ("target", "new"): "first choices",
    ("target", "repeat"): "repeats",
}
POPULARITY = {
    "target_popularity": "the target's training count, as the cases file gives it",
    "events": "the target's count of events before the first case",
    "histories": "the target's count over the histories in the cases file",
}


def slice_parts(rows: list[Row], quality: list[Row]) -> Iterator[Part]:
    """A plot for the best model on the longest lists, and tables for all."""
    popularity = f"Popularity is {POPULARITY[rows[0]['popularity_source']]}."
    note = (
        "Each group counts only its own targets. A new user has no history. A first choice is a "
        "target that was not in the user's history, and a repeat is one that was. A new item has "
        f"no popularity, and popular ones are the top third. {popularity}"
    )
    k = max(row["k"] for row in rows)
    models = [row for row in quality if row["kind"] == "model" and row["k"] == k and row["cases"]]
    best = max(models, key=lambda row: row["ndcg_at_10"], default={}).get("label")
    if own := [row for row in rows if (row["k"], row["label"]) == (k, best) and _name(row)]:
        title = f"Where {best} wins and loses against {own[0]['baseline']}, K={k}"
        method = "Differences in NDCG@10, with 95% intervals that are each taken alone."
        yield Intervals(title, [_span(row) for row in own], 0, f"{method} {note}")
    for k, same in grouped(rows, lambda row: row["k"]).items():
        for title, named, text in (
            ("kind of user and target", True, note),
            ("history length and target popularity", False, popularity),
        ):
            if kept := [row for row in same if bool(_name(row)) == named]:
                title = f"NDCG@10 by {title}, K={k}"
                yield pivot(title, kept, _ndcg, text, across=_heading, folded=True)


def _name(row: Row) -> str | None:
    return NAMES.get((row["by"], row["slice"]))


def _heading(row: Row) -> str:
    name = _name(row) or f"{row['by'].split('_')[-1]} {row['slice']}"
    return f"{name} ({formats.count(row['cases'], 'case')})"


def _ndcg(row: Row) -> Value:
    return Value(formats.fixed(row["ndcg_at_10"]))


def _span(row: Row) -> Span:
    ends, word = row["difference_ci"], "unclear"
    if ends["low"] is None:
        word = "too few users"
    elif formats.excludes_zero(ends):
        word = "wins" if row["difference"] > 0 else "loses"
    text = f"{formats.difference(row)}, {word}"
    return Span(_heading(row), row["difference"], ends["low"], ends["high"], text)
