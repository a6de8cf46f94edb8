"""Reads the files of `nextrank push`, and says what sending them changed."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import time as now

import polars as pl

from nextrank.client import Client
from nextrank.data.columns import listed
from nextrank.data.events import read_events_and_traits
from nextrank.data.items import read_items
from nextrank.data.options import ReadOptions, Report, Source
from nextrank.data.summary import as_frame
from nextrank.data.users import read_users
from nextrank.errors import DataError
from nextrank.push.differences import Differences, Row, differences, other_spellings
from nextrank.push.service import Service
from nextrank.schema.events import EventLog, LoginRow
from nextrank.schema.ids import ids_of_key
from nextrank.schema.items import MISSING, ItemData
from nextrank.schema.writes import Profile
from nextrank.text.messages import counted

MOST_REMOVED = 0.5  # of the catalog, without `force`
STEP_S = 0.001  # between a user's events that have no times, which keeps their order
USER_FIELDS = frozenset({"id", "user_id", "anonymous_id", "time", "unset"})
OUTCOMES = {"accepted": "stored", "duplicates": "known already", "erased": "erased earlier"}


@dataclass(frozen=True)
class Push:
    client: Client
    options: ReadOptions
    report: Report
    replace: bool = False
    force: bool = False
    dry_run: bool = False

    def run(self, items: Source | None, users: Source | None, events: Sequence[Source]) -> None:
        """Read and check every file before anything is sent."""
        service = Service(self.client, self.report)
        log, profiles = None, list[Profile]()
        if events:
            log, profiles = read_events_and_traits(events, self.options, self.report)
            profiles = [each for each in profiles if each.attributes]  # the log has the logins
        if users is not None:
            profiles += read_users(users, self.options, _written_at(users), self.report)
        if clashing := {name for each in profiles for name in each.attributes} & USER_FIELDS:
            names = listed(sorted(clashing))
            self.report(f"Left out the attributes {names}, as /users has such fields itself.")
        if items is not None:
            found = self._catalog_changes(items, service.catalog())
            rows = [*found.added, *found.changed, *found.removed]
            if not self.dry_run:
                service.send("items", rows, len(rows))
            self.report(f"Items: {found.describe()}")
        if profiles:
            self._load(service, "Users", "users", map(_user_row, profiles), len(profiles))
        if log is not None and log.logins:
            self._load(service, "Logins", "users", map(_login_row, log.logins), len(log.logins))
        if log is not None:
            if log.times is None:
                self.report(
                    "The events have no times, so they happen now, each time they are pushed."
                )
            self._load(service, "Events", "events", *_event_rows(log))
        if self.dry_run:
            self.report("This was a dry run, so nothing was sent.")

    def _load(
        self, service: Service, label: str, name: str, rows: Iterable[Row], total: int
    ) -> None:
        counts = {"to send": total} if self.dry_run else service.send(name, rows, total)
        summary = ", ".join(f"{n:,} {OUTCOMES.get(key, key)}" for key, n in counts.items())
        self.report(f"{label}: {summary}.")

    def _catalog_changes(self, source: Source, live: Mapping[str, ItemData]) -> Differences:
        feed = read_items(source, self.options, self.report, live)
        if names := other_spellings(feed, live):  # rules and the model know the live ones
            self.report(
                f"Sending {listed(list(names))} as the catalog's {listed([*names.values()])}."
            )
            for key, (text, attributes) in feed.items():
                feed[key] = ItemData(text, {names.get(n, n): v for n, v in attributes.items()})
        found, most = differences(feed, live, self.replace), MOST_REMOVED * len(live)
        catalog = f"of the catalog's {counted(len(live), 'item')}"
        if len(found.removed) > most and not self.force:
            raise DataError(
                f"The feed would remove {len(found.removed):,} {catalog}, such as "
                f"{found.removed[0]['id']!r}, so nothing was sent. If it is whole and its ids are "
                "right, give --force."
            )
        if found.cleared["title"] > most and not self.force:
            raise DataError(
                f"The feed would remove the title from {found.cleared['title']:,} {catalog}, so "
                "nothing was sent. For a feed of only some columns, leave out --replace. "
                "Otherwise give --force."
            )
        return found


def _written_at(source: Source) -> float:
    """Date a file's users by the file, so that an old one does not bring an erased user back."""
    is_file = isinstance(source, str | os.PathLike) and Path(source).exists()
    return min(Path(source).stat().st_mtime, now()) if is_file else now()


def _event_rows(log: EventLog) -> tuple[Iterator[Row], int]:
    """Return the events oldest first, and their number."""
    frame = as_frame(log, with_details=True).drop_nulls("item_id")
    if log.times is None:
        events = log.sequences
        steps_back = events.lengths.repeat(events.lengths) - events.positions
        frame = frame.with_columns(time=pl.Series(now() - steps_back * STEP_S))
    rows = frame.sort("time", maintain_order=True).iter_rows(named=True)
    return ({name: v for name, v in row.items() if v is not None} for row in rows), len(frame)


def _user_row(profile: Profile) -> Row:
    user_id, anonymous_id = ids_of_key(profile.key)
    own = {name: value for name, value in profile.attributes.items() if name not in USER_FIELDS}
    row: Row = {name: value for name, value in own.items() if value != MISSING}
    who = {"id": user_id, "anonymous_id": anonymous_id or profile.anonymous_id}
    return row | who | {"time": profile.time or None, "unset": [n for n in own if n not in row]}


def _login_row(login: LoginRow) -> Row:
    return {"id": login.user_id, "anonymous_id": ids_of_key(login.visitor)[1], "time": login.time}
