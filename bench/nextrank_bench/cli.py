"""The `nextrank-bench` command."""

import math
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from pydantic import ValidationError
from typer import Argument, Option

from nextrank_bench import formats, screen, store
from nextrank_bench.analysis.findings import Findings, analyse
from nextrank_bench.errors import BenchError, first_problem
from nextrank_bench.online.command import online
from nextrank_bench.runner import execute
from nextrank_bench.settings import CONTROLS, CasesSource, Order, Protocol, RunSettings
from nextrank_bench.study import missing_from, read_study, run_study

INTERRUPTED = 130

app = typer.Typer(
    help="Replay held-out users through a nextrank service, and say which backend to use.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

MaxCost = Annotated[
    float | None, Option(metavar="USD", help="Stop at this total, earlier attempts included.")
]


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


@app.command()
def run(
    url: Annotated[str, Option(help="The service, such as http://127.0.0.1:8000.")],
    cases: Annotated[list[Path], Option(help="A cases file. Repeat it to compare retrievers.")],
    backends: Annotated[str, Option(help="Comma-separated names.")],
    out: Annotated[
        Path | None, Option(help="Keep the results here. The same command resumes a run.")
    ] = None,
    k: Annotated[str, Option(help="Candidate set sizes, comma-separated.")] = "20,50,100,200",
    protocol: Annotated[
        Protocol, Option(help="The retriever's real top K, or the target and K-1 others, shuffled.")
    ] = "natural",
    users: Annotated[int | None, Option(help="At most this many users for each K.")] = None,
    shuffles: Annotated[
        int, Option(help="Also send each list in this many other orders, and once more unchanged.")
    ] = 0,
    order: Annotated[
        Order | None,
        Option(help="The requests' `order`. Default: the protocol's, and both with --shuffles."),
    ] = None,
    max_cost: MaxCost = None,
    concurrency: Annotated[int, Option(help="Requests in flight at once.")] = 1,
    warmup: Annotated[
        int, Option(help="The first requests of each backend and K, left out of latency.")
    ] = 3,
    seed: Annotated[int, Option(help="For the choice of users and the shuffles.")] = 0,
    timeout: Annotated[float, Option(help="Seconds to wait for one answer.")] = 900,
    dataset: Annotated[
        list[str] | None, Option(help="Its name, once or for each --cases. Default: the folder's.")
    ] = None,
    retriever: Annotated[
        list[str] | None, Option(help="Its name, once or for each --cases. Default: the file's.")
    ] = None,
) -> None:
    """Replay a cases file, and print quality and latency for each backend."""
    names = zip(_each(dataset, cases, "dataset"), _each(retriever, cases, "retriever"), strict=True)
    try:
        settings = RunSettings(
            url=url,
            cases=[CasesSource.named(file, *pair) for file, pair in zip(cases, names, strict=True)],
            backends=_split(backends),
            k=_split(k),
            protocol=protocol,
            order=order,
            shuffles=shuffles,
            users=users,
            seed=seed,
            concurrency=concurrency,
            warmup=warmup,
            max_cost=max_cost,
            timeout=timeout,
        )
    except ValidationError as error:
        raise _flag_error(error) from None
    with TemporaryDirectory() as scratch:
        result = execute(settings, out or Path(scratch))
    screen.show(result)
    if out:
        print(f"Results are in {out}. The same command sends only what is missing or failed.")
    if result.summary.status == "interrupted":
        raise typer.Exit(INTERRUPTED)
    if result.records and not any(result.answers(cell) for cell in result.records):
        raise BenchError("every request failed")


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
    max_cost: MaxCost = None,
) -> None:
    """Run a whole experiment, skipping the backends that are not on, and write its report."""
    if max_cost is not None and not 0 <= max_cost < math.inf:
        raise BenchError("--max-cost must be a number, zero or more")
    described = read_study(file)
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
    from nextrank_bench.report.sections import leading
    from nextrank_bench.report.writing import write_report

    page = write_report(findings, out, published, notes)
    for row in leading(findings["verdicts"]):
        print(f"{formats.title(row)}, K={row['k']}\n  {row['headline']} {row['reasons']}")
    print(f"The report is {page}, with Markdown, CSV and JSON beside it.")


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _each(names: list[str] | None, cases: list[Path], flag: str) -> list[str]:
    names = names or [""]
    if len(names) not in (1, len(cases)):
        raise BenchError(f"give --{flag} once, or once for each --cases")
    return names if len(names) == len(cases) else names * len(cases)


def _flag_error(error: ValidationError) -> BenchError:
    flag = str(error.errors()[0]["loc"][0]).replace("_", "-")
    return BenchError(f"--{flag}: {first_problem(error).partition(': ')[2]}")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (BenchError, OSError) as error:
        sys.exit(f"nextrank-bench: {error}")
