"""`nextrank export`."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option


def export(
    state: Annotated[
        str, Option(metavar="DIR|URL", envvar="NEXTRANK_STATE", help="What `serve --state` has.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="An earlier export there is replaced.")],
    bundle: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write this bundle's events and items, for a retrain."),
    ] = None,
    target_types: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="The event types that are a ranking's targets.",
            show_default="the bundle's, or all",
        ),
    ] = None,
    window_minutes: Annotated[
        float, Option(min=0, help="How long after a ranking an event without its id is a target.")
    ] = 30,
) -> None:
    """Write the live events, items and ranking log as files that `train` reads."""
    from nextrank.bundle import Bundle
    from nextrank.errors import DataError
    from nextrank.live import export as exporting
    from nextrank.live.stores import open_store
    from nextrank.live.stores.base import StoreError

    trained = Bundle(bundle) if bundle else None
    types = trained.manifest.target_types if trained else []
    if target_types is not None:
        types = [name.strip() for name in target_types.split(",") if name.strip()]
    with closing(open_store(state, create=False)) as store:
        try:
            counts = exporting.export(store, trained, out, window_minutes * 60, types)
        except StoreError as error:
            raise DataError(f"Cannot read the live state: {error.__cause__}") from error
    print(
        f"{out}: {counts['events']:,} events ({counts['live_events']:,} live), "
        f"{counts['items']:,} items, {counts['cases']:,} cases "
        f"({counts['cases_with_targets']:,} with a target)"
    )
    if counts["future_events"]:
        print(f"Left out {counts['future_events']:,} events that are dated in the future.")
    if trained and trained.manifest.holdout != "none":
        print(
            f"{bundle} was trained with --holdout {trained.manifest.holdout}, so this lacks the "
            "events that it held out. Give `train --events` your original file too, this once."
        )
    command = ["nextrank", "train", "--holdout", "none"]
    for kind in ("events", "items", "cases"):
        command += [f"--{kind}", str(out / f"{kind}.jsonl")] if counts[kind] else []
    if counts["events"]:
        print("Train on it, adding the flags of your last training:")
        print(f"  {shlex.join(command)} --out DIR")
