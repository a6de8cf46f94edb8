"""Reads the files of `nextrank push`, and says what sending them changed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from time import time as now

import polars as pl

from nextrank.client import Client
from nextrank.data.columns import counted, listed
from nextrank.data.events import read_events_and_traits
from nextrank.data.items import read_items
from nextrank.data.options import ReadOptions, Report, Source
from nextrank.data.summary import as_frame
from nextrank.data.users import read_users
from nextrank.errors import DataError
from nextrank.push.differences import Differences, Row, differences
from nextrank.push.service import Service
from nextrank.schema.events import EventLog, LoginRow
from nextrank.schema.ids import ids_of_key
from nextrank.schema.items import MISSING, ItemData
from nextrank.schema.writes import Profile

MOST_REMOVED = 0.5  # of the catalog, without `force`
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
            profiles += read_users(users, self.options, now(), self.report)
        if clashing := {name for each in profiles for name in each.attributes} & USER_FIELDS:
            names = listed(sorted(clashing))
            self.report(f"Left out the attributes {names}, as /users has such fields itself.")
        if items is not None:
            found = self._catalog_changes(items, service.catalog())
            rows = [*found.added, *found.changed, *found.removed]
            if not self.dry_run:
                service.send("items", rows, len(rows))
            self.report(f"Items: {found.describe()}")
        if people := [*map(_user_row, profiles), *map(_login_row, log.logins if log else ())]:
            self._load(service, "users", people, len(people))
        if log is not None:
            self._load(service, "events", *_event_rows(log))
        if self.dry_run:
            self.report("This was a dry run, so nothing was sent.")

    def _load(self, service: Service, name: str, rows: Iterable[Row], total: int) -> None:
        counts = {"to send": total} if self.dry_run else service.send(name, rows, total)
        summary = ", ".join(f"{n:,} {OUTCOMES.get(key, key)}" for key, n in counts.items())
        self.report(f"{name.capitalize()}: {summary}.")

    def _catalog_changes(self, source: Source, live: Mapping[str, ItemData]) -> Differences:
        found = differences(read_items(source, self.options, self.report, live), live, self.replace)
        if len(found.removed) > MOST_REMOVED * len(live) and not self.force:
            raise DataError(
                f"The feed would remove {len(found.removed):,} of the catalog's "
                f"{counted(len(live), 'item')}, such as {found.removed[0]['id']!r}, so nothing was "
                "sent. If it is whole and its ids are right, give --force."
            )
        return found


def _event_rows(log: EventLog) -> tuple[Iterator[Row], int]:
    """Return the events oldest first, and their number."""
    frame = as_frame(log, with_details=True).drop_nulls("item_id")
    if log.times is None:  # the first seconds of 1970 keep the order, as in an export
        frame = frame.with_columns(time=pl.Series(log.sequences.positions + 1))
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
