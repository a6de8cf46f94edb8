"""The report's last section: what was run, and what to beware of."""

from collections.abc import Iterator

from nextrank_bench import formats
from nextrank_bench.report.document import Paragraph, Part, Table, Value
from nextrank_bench.results import Row

RULES = (
    "Every method in a table saw the same cases and candidates, with fallback and caches off. "
    "random is the expectation of a random order, retriever is the retriever's own order, and "
    "reversed is that order backwards. passthrough returns the order that it is sent, so it is a "
    "control too. Tie-aware figures are expectations over random orders of "
    "equal scores. Intervals and tests use 10,000 draws over users, each with all their cases.",
    "Seen items: the bench filters nothing. A target that is also in the user's history counts "
    "like any other, and is a miss in coverage if the retriever masked it. Repeats, below, is "
    "whether the bundle's own cases and training lists keep or mask such items.",
)


def run_parts(runs: list[Row]) -> Iterator[Part]:
    yield from map(Paragraph, RULES)
    lines = [
        [
            Value(run["folder"], f"{run['started']}, {run['status']}"),
            Value(f"{run['dataset']}, {run['retriever']}", run["fingerprint"]),
            Value(
                run["protocol"] + ", live" * run["live"],
                f"seed {run['seed']}, concurrency {run['concurrency']}",
            ),
            _bundle_value(run["bundle"]),
            Value(str(run["bundle"]["repeats"] or formats.MISSING)),
            Value(f"{run['repeat_targets']:,} of {run['cases']:,}"),
        ]
        for run in runs
    ]
    columns = ["Run", "Cases", "Protocol", "Bundle", "Repeats", "Cases with a repeat"]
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
