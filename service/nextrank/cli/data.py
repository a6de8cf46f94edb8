"""`nextrank data`: public data sets and exports as plain files."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextrank.cli.flags import SeveralFiles, with_flags
from nextrank.data.options import EventOptions, to_stderr

if TYPE_CHECKING:
    from nextrank.data.public.output import Converted

app = typer.Typer(help="Convert a public data set, or your own events.", no_args_is_help=True)

Out = Annotated[
    Path,
    typer.Option(file_okay=False, help="Folder for events.csv.gz, items.jsonl.gz and downloads."),
]
Source = Annotated[
    Path | None,
    typer.Option(
        "--from",
        exists=True,
        file_okay=False,
        help="Convert the official files in this folder instead of downloading them.",
    ),
]


@app.command()
def amazon(
    category: Annotated[str, typer.Argument(help="Such as Video_Games, Movies_and_TV or Books.")],
    out: Out,
    source: Source = None,
) -> None:
    """Amazon Reviews 2023 (Hou et al.): the 5-core benchmark in its official order."""
    from nextrank.data.public import amazon, amazon_files

    if source is None:
        paths = amazon_files.fetch(category, out / "downloads")
    else:
        paths = amazon_files.find(category, source, to_stderr)
    _summarise(category, amazon.convert(paths, out, to_stderr))


@app.command()
def movielens(out: Out, source: Source = None) -> None:
    """MovieLens ml-latest-small (GroupLens), for research use."""
    from nextrank.data.public import movielens

    folder = source or movielens.fetch(out / "downloads")
    _summarise("MovieLens", movielens.convert(folder, out, to_stderr))


@app.command(cls=SeveralFiles)
@with_flags
def events(
    events: Annotated[list[Path], typer.Option(help="Files that `nextrank train` reads.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The CSV file to write.")],
    options: EventOptions,
    details: Annotated[
        bool, typer.Option("--details", help="Add visitors, amounts, orders, queries and logins.")
    ] = False,
) -> None:
    """Write events as `train` reads them: user_id, item_id, time in seconds, and type."""
    from nextrank.data.events import read_events
    from nextrank.data.summary import as_frame

    if out.resolve() in [path.resolve() for path in events]:
        raise typer.BadParameter("it would replace the events.", param_hint="--out")
    as_frame(read_events(events, options), details).write_csv(out, float_scientific=False)


def _summarise(name: str, data: "Converted") -> None:
    command = ["nextrank", "train", "--events", str(data.events_file)]
    if data.items_file:
        command += ["--items", str(data.items_file)]
    command += ["--out", str(data.events_file.with_name("bundle"))]
    typer.echo(f"{name}: {data.users:,} users, {data.items:,} items, {data.events:,} interactions")
    typer.echo(f"Next: {shlex.join(command)}")
