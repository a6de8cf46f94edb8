"""`nextrank backup` and `nextrank restore`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nextrank.cli.options import ConfigFlag, ServedStateFlag
from nextrank.errors import ConfigError


def backup(
    *,
    out: Annotated[Path, Option(metavar="FILE", help="An earlier backup there is replaced.")],
    state: ServedStateFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Copy the live state to one file. Services go on using it meanwhile."""
    from nextrank.live.backup import back_up

    print(f"{out}: {_describe(back_up(_state(state, config), out))}.")


def restore(
    file: Annotated[
        Path, Argument(help="What `nextrank backup` wrote, from either kind of store.")
    ],
    state: ServedStateFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Replace the live state with a backup. Erased users stay erased, and services follow."""
    from nextrank.live import backup

    counts, generation = backup.restore(file, _state(state, config))
    print(f"The store is now generation {generation}, with {_describe(counts)}.")


def _state(state: str | None, config: Path | None) -> str:
    from nextrank.live.stores import STATE_NEEDED
    from nextrank.settings import load_settings

    if (state := load_settings({"state": state, "config": config}).state) is None:
        raise ConfigError(STATE_NEEDED)
    return state


def _describe(counts: Mapping[Any, int]) -> str:
    nouns = {"events": "events", "items": "item records", "rankings": "rankings"}
    listed = ", ".join(f"{counts[log]:,} {noun}" for log, noun in nouns.items())
    return f"{listed} and {counts['erasures']:,} erasures"
