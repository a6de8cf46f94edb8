"""Results in the terminal."""

import sys
from collections.abc import Callable, Mapping
from itertools import groupby

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nextrank_bench import formats
from nextrank_bench.analysis.decision import leading
from nextrank_bench.cautions import cautions
from nextrank_bench.results import Row, Run
from nextrank_bench.settings import CONTROLS

Columns = Mapping[str, Callable[[Row], str]]
QUALITY: Columns = {
    "NDCG@10": lambda row: formats.fixed(row["ndcg_at_10"]),
    "tie-\naware": lambda row: formats.fixed(row["tie_aware"]["ndcg_at_10"]),
    "HR@10": lambda row: formats.fixed(row["hr_at_10"]),
    "MRR": lambda row: formats.fixed(row["mrr"]),
    "AUC": lambda row: formats.fixed(row["auc"]),
    "lift [95%]": formats.lift,
    "p50\nms": lambda row: formats.ms(row["latency_ms"]["p50"]),
    "p99\nms": lambda row: formats.ms(row["latency_ms"]["p99"]) + "*" * formats.thin_tail(row),
    "failed": lambda row: str(row["failed"]) if row["failed"] else "",
    "NDCG@10\nall cases": lambda row: formats.fixed(row["all_users"]["ndcg_at_10"]),
}
PAPER_NOTE = (
    "Under the paper's protocol the target is often the retriever's worst candidate, so "
    "disagreeing with the retriever is rewarded. Compare with `random` and `reversed`."
)


def show(run: Run) -> None:
    console, summary = _console(), run.summary
    for heading, group in groupby(summary.rows, _heading):
        rows = list(group)
        caption = f"{formats.sample_size(rows[0])}, coverage {rows[0]['coverage']:.1%}"
        if any(map(formats.thin_tail, rows)):
            caption += ". * Too few requests for this percentile"
        _print_table(console, heading, rows, QUALITY, caption)
    for (retriever, k), group in groupby(summary.scenarios, lambda r: (r["retriever"], r["k"])):
        heading = f"The top 10 of each list, {retriever} retriever, K={k}"
        _print_table(console, heading, list(group), formats.LIST_COLUMNS)
    if summary.settings.protocol == "paper":
        console.print(PAPER_NOTE, soft_wrap=True)
    if run.cost_usd:
        console.print(f"Spent {formats.dollars(run.cost_usd)}.")
    show_verdicts(summary.verdicts)
    for caution in cautions(run):
        console.print(Text(caution), style="yellow", soft_wrap=True)


def show_verdicts(verdicts: list[Row]) -> None:
    console = _console()
    for row in leading(verdicts):
        budget = "at any latency" if row["budget_ms"] is None else f"within {row['budget_ms']:g} ms"
        console.print(
            Text(f"\n{formats.title(row)}, {formats.size(row)}, {budget}"), soft_wrap=True
        )
        console.print(Text(row["headline"]), style="bold", soft_wrap=True)
        for caution in row["cautions"]:
            console.print(Text(caution), style="yellow", soft_wrap=True)
        console.print(Text(row["reasons"]), soft_wrap=True)


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 160, markup=False, highlight=False)


def _heading(row: Row) -> str:
    return f"{formats.title(row)}, {formats.size(row)}, {row['order']} order"


def _print_table(
    console: Console, heading: str, rows: list[Row], columns: Columns, caption: str | None = None
) -> None:
    """A column with nothing in it is left out."""
    cells = {name: [cell(row) for row in rows] for name, cell in columns.items()}
    cells = {name: texts for name, texts in cells.items() if set(texts) - {"", formats.MISSING}}
    padding = (0, 0, 0, 1 if console.width < 100 else 2)
    table = Table(box=None, padding=padding, caption=caption, caption_justify="left")
    table.add_column("backend", overflow="fold", min_width=11)
    for name in cells:
        table.add_column(Text(name), justify="right", no_wrap="[" not in name)
    for row, *texts in zip(rows, *cells.values(), strict=True):
        style = "dim" if row["label"] in CONTROLS else None
        table.add_row(*map(Text, (row["label"], *texts)), style=style)
    console.print(Text(f"\n{heading}"), style="bold", soft_wrap=True)
    console.print(table)
