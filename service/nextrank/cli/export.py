"""`nextrank export`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from nextrank.cli.options import ConfigFlag, ServedCatalogFlag, ServedStateFlag
from nextrank.data.options import names_in


def export(
    *,
    out: Annotated[Path, Option(metavar="DIR", help="An earlier export there is replaced.")],
    state: ServedStateFlag = None,
    bundle: Annotated[
        Path | None, Option(metavar="DIR", help="Also write this bundle's events, items and cases.")
    ] = None,
    catalog: ServedCatalogFlag = None,
    config: ConfigFlag = None,
    target_types: Annotated[
        str,
        Option(
            metavar="A,B",
            help="The event types that are a ranking's targets.",
            show_default="the bundle's, or all but returns",
        ),
    ] = "",
    window_minutes: Annotated[
        float, Option(min=0, help="How long after a ranking an event without its id is a target.")
    ] = 30,
) -> None:
    """Write the live events, items and ranking log as files that `train` reads."""
    from nextrank.live import export as exporting
    from nextrank.settings import load_settings

    settings = load_settings({"state": state, "catalog": catalog, "config": config})
    # The service's settings name its bundle too, but only the flag asks for that one's events.
    settings = settings.model_copy(update={"bundle": bundle})
    counts = exporting.export(settings, out, print, window_minutes, names_in(target_types))
    print(
        f"{out}: {counts['events']:,} events ({counts['live_events']:,} live), "
        f"{counts['items']:,} items, {counts['cases']:,} cases "
        f"({counts['cases_with_targets']:,} with a target)"
    )
    command = ["nextrank", "train", "--holdout", "none"]
    for kind in ("events", "users", "items", "cases"):
        command += [f"--{kind}", str(out / f"{kind}.jsonl")] if counts[kind] else []
    if counts["events"]:
        command += ["--gate", "--out", str(bundle or "DIR")]
        print(f"Train on it with:\n  {shlex.join(command)}")
