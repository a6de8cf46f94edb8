"""Defines `nextrank-bench online`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from nextrank.data.options import names_in
from nextrank_bench.errors import BenchError

if TYPE_CHECKING:
    from nextrank_bench.online.reading import Export

FORMAT_VERSION = 1
TYPES_SHOWN = 20


def online(
    export: Annotated[Path, Argument(help="A folder that `nextrank export` wrote.")],
    out: Annotated[Path, Option(help="Where the HTML, Markdown, CSV and JSON go.")],
    goal: Annotated[
        Literal["clicks", "orders", "revenue", "conversions"] | None,
        Option(
            help="What decides. Choose it before you look.",
            show_default="the scenario's, or clicks",
        ),
    ] = None,
    gain: Annotated[
        float | None,
        Option(
            help="The least lift worth finding; 0.1 is 10%.", show_default="the scenario's, or 0.1"
        ),
    ] = None,
    order_types: Annotated[
        str,
        Option(
            help="The event types that are lines of an order, comma-separated.",
            show_default="purchase, order and the like",
        ),
    ] = "",
    conversion_types: Annotated[
        str, Option(help="Event types, comma-separated.", show_default="those of orders")
    ] = "",
    control: Annotated[
        str | None, Option(help="The arm to beat.", show_default="the split's first")
    ] = None,
    scenario: Annotated[str | None, Option(help="Only this scenario.")] = None,
    since: Annotated[datetime | None, Option(help="Only rankings from this UTC time on.")] = None,
) -> None:
    """Report what live rankings led to, and judge splits and shadows. You may look every day."""
    import polars as pl

    from nextrank.outcomes.served import LEAST_GAIN
    from nextrank_bench.online.reading import read_export
    from nextrank_bench.online.results import Question, results_of
    from nextrank_bench.online.sections import sections
    from nextrank_bench.online.shadows import compare_shadows
    from nextrank_bench.report.page import write_page

    if gain is not None and not LEAST_GAIN <= gain <= 1:
        raise BenchError(f"--gain is a share from {LEAST_GAIN} to 1: write 0.05 for 5%")
    logs = read_export(export)
    if since:
        is_later = pl.col("time") >= since.replace(tzinfo=UTC).timestamp()
        logs = logs._replace(
            rankings=logs.rankings.filter(is_later), events=logs.events.filter(is_later)
        )
    if (rankings := logs.rankings).is_empty():
        raise BenchError(
            f"{export} holds no ranking{' since then' if since else ''}. A service with --state "
            "logs each request unless its `record` is false."
        )
    if scenario is not None:
        _require("--scenario", scenario, rankings["scenario"].drop_nulls().unique().to_list())
        rankings = rankings.filter(scenario=scenario)
    if control is not None:
        _require("--control", control, rankings["arm"].drop_nulls().unique().to_list())
    question = Question(goal, gain, control, names_in(order_types), names_in(conversion_types))
    # An export is judged as of its own end, so that the same files always give the same report.
    now = float(logs.rankings["time"][-1])
    sums, tests = results_of(logs, question, now)
    tables = {
        "decisions": [{name: test[name] for name in test if name != "arms"} for test in tests],
        "arms": [{"scenario": test["scenario"], **row} for test in tests for row in test["arms"]],
        "shadows": compare_shadows(rankings.drop_nulls("scenario")),
        "scenarios": sums["scenarios"],
        "days": sums["days"],
    }
    for name, rows in tables.items():
        tables[name] = [row for row in rows if scenario in (None, row["scenario"])]
    notes = (
        [] if tables["decisions"] else ["No scenario has a split, so there is no test to judge."]
    )
    if not sums["shop"]["orders"]:
        notes.append(_no_such_events("orders", "--order-types", logs))
    if question.conversion_types and not any(r["conversions"]["total"] for r in tables["arms"]):
        notes.append(_no_such_events("conversions", "--conversion-types", logs))
    parts = sections(tables, notes, bool(question.conversion_types))
    about = {"format_version": FORMAT_VERSION, "notes": notes}
    page = write_page(out, "nextrank online report", parts, tables, about)
    for row in tables["scenarios"]:
        print(
            f"{row['scenario'] or '(no scenario)'}: rankings {row['rankings']:,}, clicks "
            f"{row['clicks']:,}, orders {row['orders']:,}, attributed money {row['money']:,.2f}"
        )
    for row in tables["decisions"]:
        print(
            f"{row['scenario']}: {row['headline']}", *row["reasons"], *row["cautions"], sep="\n  "
        )
    print(*notes, f"The report is {page}, with Markdown, CSV and JSON beside it.", sep="\n")


def _no_such_events(noun: str, flag: str, logs: "Export") -> str:
    seen = logs.events["type"].drop_nulls().str.to_lowercase().unique().sort().to_list()
    listed = ", ".join(seen[:TYPES_SHOWN]) or "it has none"
    return f"No {noun} were found. Choose {flag} from the export's: {listed}."


def _require(flag: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise BenchError(f"{flag}: the log has no {name!r}, only: {', '.join(sorted(known))}")
