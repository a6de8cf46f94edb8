"""`nextrank-bench online`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from nextrank_bench.errors import BenchError

FORMAT_VERSION = 1


def online(
    export: Annotated[Path, Argument(help="A folder that `nextrank export` wrote.")],
    out: Annotated[Path, Option(help="Where the HTML, Markdown, CSV and JSON go.")],
    goal: Annotated[
        Literal["clicks", "conversions"], Option(help="What decides. Choose it before you look.")
    ] = "clicks",
    gain: Annotated[float, Option(help="The least lift worth finding; 0.1 is 10%.")] = 0.1,
    conversion_types: Annotated[str, Option(help="Event types, comma-separated.")] = "purchase",
    control: Annotated[
        str | None, Option(help="The arm to beat.", show_default="the split's first")
    ] = None,
    scenario: Annotated[str | None, Option(help="Only this scenario.")] = None,
    since: Annotated[datetime | None, Option(help="Only rankings from this UTC time on.")] = None,
) -> None:
    """Judge the splits and shadows of live traffic. It stays valid if you look every day."""
    import polars as pl

    from nextrank_bench.online.arms import Question, judge
    from nextrank_bench.online.reading import read_export
    from nextrank_bench.online.sections import sections, verdict
    from nextrank_bench.online.shadows import compare_shadows
    from nextrank_bench.report.page import write_page

    if not 0.001 <= gain <= 1:
        raise BenchError("--gain is a share from 0.001 to 1: write 0.05 for 5%")
    rankings, events = read_export(export)
    rankings = rankings.drop_nulls("scenario")
    if scenario is not None:
        _require("--scenario", scenario, rankings["scenario"].unique().to_list())
        rankings = rankings.filter(scenario=scenario)
    if since:
        rankings = rankings.filter(pl.col("time") >= since.replace(tzinfo=UTC).timestamp())
    if control is not None:
        _require("--control", control, rankings["arm"].drop_nulls().unique().to_list())
    types = [name.strip() for name in conversion_types.split(",")]
    question = Question(goal, gain, types, control)
    served = rankings.filter(pl.col("shadow_of").is_null())
    experiments = [
        experiment
        for name in served["scenario"].unique().sort()
        if (experiment := judge(name, served.filter(scenario=name), events, question))
    ]
    shadows = compare_shadows(rankings)
    if not experiments and not shadows:
        raise BenchError(
            f"no ranking in {export} has an arm or a shadow. Give a scenario a `split` or a "
            "`shadow`, and send `scenario` and `user_id` with each request."
        )
    notes = [] if experiments else ["No scenario has a split, so there is nothing to decide."]
    seen = events["type"].drop_nulls().str.to_lowercase().unique().sort().to_list()
    if experiments and not {name.lower() for name in types} & set(seen):
        notes.append(
            f"No event has the type {' or '.join(types)}, so there are no conversions. Choose "
            f"--conversion-types from the export's: {', '.join(seen[:20]) or 'it has none'}."
        )
    tables = {
        "decisions": [each.summary for each in experiments],
        "arms": [row for each in experiments for row in each.arms],
        "shadows": shadows,
    }
    parts = sections(experiments, shadows, notes)
    about = {"format_version": FORMAT_VERSION, "notes": notes}
    page = write_page(out, "nextrank online report", parts, tables, about)
    for each in experiments:
        said = verdict(each)
        print(f"{said.about}: {said.headline}", said.reasons, *each.summary["cautions"], sep="\n  ")
    print(*notes, f"The report is {page}, with Markdown, CSV and JSON beside it.", sep="\n")


def _require(flag: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise BenchError(f"{flag}: the log has no {name!r}, only: {', '.join(sorted(known))}")
