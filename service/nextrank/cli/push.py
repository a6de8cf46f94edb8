"""`nextrank push`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from nextrank.cli.flags import with_flags
from nextrank.data.options import ReadOptions

RETRIES = 5


@with_flags
def push(
    *,
    url: Annotated[str, Option(help="The service, which must run with --state.")],
    items: Annotated[Path | None, Option(help="A feed of items.")] = None,
    events: Annotated[list[Path] | None, Option(help="Files of events.")] = None,
    users: Annotated[Path | None, Option(help="A file of users.")] = None,
    replace: Annotated[
        bool, Option("--replace", help="Remove the items and the values that the feed lacks.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Go on even if that removes over half of the catalog.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would change.")] = False,
    api_key: Annotated[
        str | None, Option(help="A write key.", show_default="the first of NEXTRANK_WRITE_KEYS")
    ] = None,
    options: ReadOptions,
) -> None:
    """Send files that `train` reads to a running service. Of items, only the differences go."""
    if not (items or events or users):
        raise BadParameter("name --items, --events or --users.")
    if replace and not items:
        raise BadParameter("it needs --items.", param_hint="--replace")

    from nextrank.client import Client
    from nextrank.push.run import Push
    from nextrank.settings import write_keys

    key = api_key or next(iter(write_keys()), None)
    with Client(url if "://" in url else f"http://{url}", api_key=key, retries=RETRIES) as client:
        Push(client, options, print, replace, force, dry_run).run(items, users, events or ())
