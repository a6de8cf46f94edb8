"""`nextrank-bench run`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from pydantic import ValidationError
from typer import Option

from nextrank_bench import screen
from nextrank_bench.errors import INTERRUPTED, BenchError, first_problem
from nextrank_bench.runner import execute
from nextrank_bench.settings import SIMPLE_RULES, CasesSource, Order, Protocol, RunSettings

# Flags that `run` does not know go to the reader of events, which checks them.
SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}
EVENTS_HELP = (
    "The log that gives each case its history. It is read as by `nextrank train`, whose flags for "
    "that apply here: --event-types, --where, --user-column, --item-column, --time-column, "
    "--event-column, --date-format and the rest."
)
PROTOCOL_HELP = (
    "natural: the retriever's real top K. paper: the target and K-1 others, shuffled. "
    "catalog: /recommend's top K from the whole catalog."
)
K_HELP = (
    "List sizes, comma-separated, or all. Default: all, but 20,50,100,200 for cases with a "
    "`history` and one `target`."
)

MaxCost = Annotated[
    float | None, Option(metavar="USD", help="Stop at this total, earlier attempts included.")
]


def run(
    context: typer.Context,
    url: Annotated[str, Option(help="The service, such as http://127.0.0.1:8000.")],
    cases: Annotated[list[Path], Option(help="A cases file. Repeat it to compare retrievers.")],
    backends: Annotated[
        str | None, Option(help="Comma-separated names. Default: the service's default.")
    ] = None,
    baselines: Annotated[
        bool, Option(help=f"Also run the simple rules that are on: {', '.join(SIMPLE_RULES)}.")
    ] = True,
    events: Annotated[list[Path] | None, Option(help=EVENTS_HELP)] = None,
    live: Annotated[
        bool, Option("--live", help="Post --events between the cases, and rank by user id.")
    ] = False,
    scenario: Annotated[
        list[str] | None, Option(help="Also rank under this scenario's rules. May be repeated.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Keep the results here. The same command resumes a run.")
    ] = None,
    k: Annotated[str | None, Option(help=K_HELP)] = None,
    protocol: Annotated[Protocol, Option(help=PROTOCOL_HELP)] = "natural",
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
    if context.args and not events:
        context.fail(f"No such option: {context.args[0]} (flags that read events need --events)")
    lists = {"backends": backends, "k": None if k == "all" else k}
    names = zip(_each(dataset, cases, "dataset"), _each(retriever, cases, "retriever"), strict=True)
    try:
        settings = RunSettings(
            url=url,
            cases=[CasesSource.named(file, *pair) for file, pair in zip(cases, names, strict=True)],
            **{name: _split(text) for name, text in lists.items() if text is not None},
            whole_lists=k == "all",
            baselines=SIMPLE_RULES if baselines else [],
            scenarios=list(dict.fromkeys(_split(",".join(scenario or ())))),
            events=events or [],
            event_flags=context.args,
            live=live,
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
    added = result.summary.settings.baselines
    asked_for = [cell for cell in result.records if cell.backend not in added]
    if asked_for and not any(map(result.answers, asked_for)):
        raise BenchError("every request failed")


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _each(names: list[str] | None, cases: list[Path], flag: str) -> list[str]:
    names = names or [""]
    if len(names) not in (1, len(cases)):
        raise BenchError(f"give --{flag} once, or once for each --cases")
    return names if len(names) == len(cases) else names * len(cases)


def _flag_error(error: ValidationError) -> BenchError:
    if not error.errors()[0]["loc"]:
        return BenchError(first_problem(error))
    flag = str(error.errors()[0]["loc"][0]).replace("_", "-")
    return BenchError(f"--{flag}: {first_problem(error).partition(': ')[2]}")
