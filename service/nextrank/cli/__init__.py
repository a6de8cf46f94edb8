"""The `nextrank` command. Each subcommand imports its heavy libraries when it runs."""

import gc
import io
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from nextrank.cli import (
    backup,
    batch,
    check,
    data,
    export,
    inspect,
    push,
    retrain,
    rollback,
    serve,
    train,
)
from nextrank.cli.compile import compile_code
from nextrank.cli.flags import SeveralFiles
from nextrank.errors import NextrankError, naming_missing_packages

app = typer.Typer(
    help="Rerank recommendations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.command()(serve.serve)
app.command(cls=SeveralFiles)(inspect.inspect)
app.command(cls=SeveralFiles)(train.train)
app.command(cls=SeveralFiles)(retrain.retrain)
app.command(cls=SeveralFiles)(batch.batch)
app.command(cls=SeveralFiles)(push.push)
app.command()(export.export)
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(rollback.rollback)
app.command()(check.check)
app.command("compile")(compile_code)
app.add_typer(data.app, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nextrank {version('nextrank')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(10_000)  # by default, collecting takes a quarter of the imports' time
    if isinstance(sys.stdout, io.TextIOWrapper):  # a title may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # By default these signals skip clean-up, and leave a half-written bundle or data file behind.
    for stop in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")):
        if signal.getsignal(stop) == signal.SIG_DFL:  # nohup has it ignored
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        with naming_missing_packages(" ".join(["nextrank", *sys.argv[1:2]])):
            app()
    except (NextrankError, OSError) as error:
        sys.exit(f"nextrank: {error}")
