"""`nextrank inspect`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from nextrank.cli.flags import with_flags
from nextrank.data.options import ReadOptions, changed


@with_flags
def inspect(
    *,
    files: Annotated[list[Path] | None, Argument(help="Events, as with --events.")] = None,
    events: Annotated[list[Path] | None, Option(help="Files of events.")] = None,
    items: Annotated[Path | None, Option(help="A file of items.")] = None,
    cases: Annotated[list[Path] | None, Option(help="Files of cases.")] = None,
    users: Annotated[Path | None, Option(help="A file of users.")] = None,
    options: ReadOptions,
) -> None:
    """Show what `train` would read from these files, without training."""
    events = [*(files or ()), *(events or ())]
    if not (events or items or cases or users):
        raise BadParameter("name a file of events, --items, --users or --cases.")

    from nextrank.data import summary
    from nextrank.data.cases import read_cases
    from nextrank.data.items import read_items
    from nextrank.data.sources import read_sources
    from nextrank.data.users import attributes_by_key, read_users

    if events:
        sources = read_sources(events, items, cases, options, print, users=users)
        log, catalog, lists, people = sources.log, sources.items, sources.cases, sources.users
        print("", *summary.describe_events(log), sep="\n")
    else:
        catalog = read_items(items, options, print) if items else {}
        log, lists = None, read_cases(cases or [], print)
        people = attributes_by_key(read_users(users, options, 0, print) if users else ())
    if people:
        print("", *summary.describe_users(people, log), sep="\n")
    if catalog:
        print("", *summary.describe_items(catalog, log), sep="\n")
    if lists:
        print("", *summary.describe_cases(lists, log), sep="\n")

    command: list[object] = ["nextrank", "train", "--events", *(events or [Path("EVENTS")])]
    command += ["--items", items] if items else []
    command += ["--users", users] if users else []
    command += ["--cases", *cases] if cases else []
    print(f"\nTo train:\n{shlex.join(map(str, [*command, *_flags(options), '--out', 'bundle']))}")


def _flags(options: ReadOptions) -> list[object]:
    flags: list[object] = []
    for name, value in changed(options, ReadOptions).items():
        for each in value if isinstance(value, list) else [value]:
            flags += [f"--{name.replace('_', '-')}", each]
    return flags
