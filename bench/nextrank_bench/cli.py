"""The `nextrank-bench` command."""

import math
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nextrank_bench import run_command, screen, store
from nextrank_bench.analysis.findings import Findings, analyse
from nextrank_bench.errors import INTERRUPTED, BenchError
from nextrank_bench.online.command import online
from nextrank_bench.report.folder import refuse_other_kind
from nextrank_bench.settings import CONTROLS
from nextrank_bench.study import missing_from, read_study, run_study

app = typer.Typer(
    help="Replay held-out users through a nextrank service, and say which backend to use.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nextrank-bench {version('nextrank')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


app.command(context_settings=run_command.SETTINGS)(run_command.run)


@app.command()
def report(
    folders: Annotated[list[Path], Argument(help="Results folders, or folders above them.")],
    out: Annotated[Path, Option(help="Where the HTML, Markdown, CSV and JSON go.")],
    budget_ms: Annotated[
        float, Option(help="The verdict's limit on the 99th percentile of latency.")
    ] = 100,
    reference: Annotated[
        str, Option(help="Test every backend against this method, as well as the retriever.")
    ] = "retriever",
    published: Annotated[
        bool, Option("--published", help="Show the paper's own figures too.")
    ] = False,
) -> None:
    """Merge runs into one page that says which backend to use."""
    if not 0 < budget_ms < math.inf:
        raise BenchError("--budget-ms must be a number above zero")
    runs = [store.read_run(folder) for folder in store.find_runs(folders)]
    _publish(analyse(runs, budget_ms, reference), out, published)


@app.command()
def study(
    file: Annotated[Path, Argument(help="A study file, such as bench/study.toml.")],
    out: Annotated[Path, Option(help="For the runs and the report. The same command resumes.")],
    max_cost: run_command.MaxCost = None,
) -> None:
    """Run a whole experiment, skipping the backends that are not on, and write its report."""
    if max_cost is not None and not 0 <= max_cost < math.inf:
        raise BenchError("--max-cost must be a number, zero or more")
    described = read_study(file)
    refuse_other_kind(out, "offline")  # before any request is paid for
    progress = run_study(described, out, max_cost)
    print("", *progress.skipped, sep="\n")
    if progress.status == "interrupted":
        raise typer.Exit(INTERRUPTED)
    if not (out / "runs").exists():
        raise BenchError("nothing could be run")
    if progress.status == "max_cost":
        print("Some runs stopped at --max-cost. Raise it and run the same command to go on.")
    runs = [store.read_run(folder) for folder in store.find_runs([out / "runs"])]
    answered = {cell.backend for run in runs for cell in run.records if run.answers(cell)}
    reference = (
        described.reference if described.reference in {*answered, *CONTROLS} else "retriever"
    )
    findings = analyse(runs, described.budget_ms, reference)
    _publish(findings, out, described.published, missing_from(described, runs))


app.command()(online)


def _publish(findings: Findings, out: Path, published: bool, notes: Sequence[str] = ()) -> None:
    # matplotlib takes a second to load, which `run` need not pay.
    from nextrank_bench.report.writing import write_report

    page = write_report(findings, out, published, notes)
    screen.show_verdicts(findings["verdicts"])
    print(f"The report is {page}, with Markdown, CSV and JSON beside it.")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (BenchError, OSError) as error:
        sys.exit(f"nextrank-bench: {error}")
