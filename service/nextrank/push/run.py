"""Reads the files of `nextrank push`, and sends them in batches."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from time import time as now

import orjson
import polars as pl
from tqdm import tqdm

from nextrank.calls import Call, Json, encoded
from nextrank.client import Client
from nextrank.data.columns import counted
from nextrank.data.events import read_events_and_traits
from nextrank.data.items import read_items
from nextrank.data.options import ReadOptions, Report, Source
from nextrank.data.summary import as_frame
from nextrank.data.users import read_users
from nextrank.errors import ConfigError, DataError, NextrankError
from nextrank.push.differences import Row, differences
from nextrank.schema.ids import ids_of_key
from nextrank.schema.items import MISSING, ItemData, ItemText
from nextrank.schema.values import read_attributes
from nextrank.schema.writes import Profile

MOST_REMOVED = 0.5  # of the catalog, without `force`
ROWS_AT_ONCE = 1000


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
        service = self._get("/backends")
        if service["state"] is None:
            raise ConfigError("That service stores nothing. Start it with --state.")
        log, profiles = (
            read_events_and_traits(events, self.options, self.report) if events else (None, [])
        )
        profiles = [profile for profile in profiles if profile.attributes]  # the log has the logins
        if users is not None:
            profiles += read_users(users, self.options, now(), self.report)
        send = partial(self._send, service["limits"] | service["state"])
        if items is not None:
            rows, summary = self._catalog_changes(items)
            send("items", rows, len(rows), partial(_call, "PATCH", "/catalog"))
            self.report(f"Items: {summary}")
        people = list(map(_user_row, profiles))
        if log is not None:
            people += [
                {"id": u, "anonymous_id": ids_of_key(v)[1], "time": t} for v, t, u in log.logins
            ]
        if people:
            counts = send("users", people, len(people), partial(_call, "POST", "/users"))
            self.report(f"Users: {_describe(counts, len(people))}")
        if log is not None:
            frame = as_frame(log, with_details=True).drop_nulls("item_id")
            if log.times is None:  # the first seconds of 1970 keep the order, as in an export
                frame = frame.with_columns(time=pl.Series(log.sequences.positions + 1))
            rows_of_events = _filled(frame.sort("time", maintain_order=True))
            counts = send("events", rows_of_events, len(frame), partial(_call, "POST", "/events"))
            self.report(f"Events: {_describe(counts, len(frame))}")
        if self.dry_run:
            self.report("This was a dry run, so nothing was sent.")

    def _catalog_changes(self, source: Source) -> tuple[list[Row], str]:
        live = self._live_catalog()
        found = differences(read_items(source, self.options, self.report, live), live, self.replace)
        if len(found.removed) > MOST_REMOVED * len(live) and not self.force:
            raise DataError(
                f"The feed would remove {len(found.removed):,} of the catalog's "
                f"{counted(len(live), 'item')}, such as {found.removed[0]['id']!r}, so nothing was "
                "sent. If it is whole and its ids are right, give --force."
            )
        return [*found.added, *found.changed, *found.removed], found.describe()

    def _live_catalog(self) -> dict[str, ItemData]:
        live: dict[str, ItemData] = {}
        start = 0
        with tqdm(desc="Reading the live catalog", unit=" items", leave=False, disable=None) as bar:
            while start is not None:
                page = self._get(f"/catalog?start={start}")
                for row in page["items"]:
                    title, main, categories, about = map(row.get, ItemText._fields)
                    text = ItemText(title, main, tuple(categories), about)
                    live[row["id"]] = ItemData(text, read_attributes(row["attributes"]))
                start, bar.total = page["next"], page["size"]
                bar.update(len(page["items"]))
        return live

    def _send(
        self,
        limits: Json,
        name: str,
        rows: Iterable[Row],
        total: int,
        call: Callable[[bytes], Call[Json]],
    ) -> Counter[str]:
        counts, warned, messages, done = Counter[str](), Counter[str](), dict[str, str](), 0
        with tqdm(
            total=total, desc=f"Sending {name}", unit=f" {name}", disable=not total or self.dry_run
        ) as bar:
            for batch in () if self.dry_run else _batches(rows, limits):
                try:
                    answer = self.client._send(
                        call(b'{"%b":[%b]}' % (name.encode(), b",".join(batch)))
                    )
                except NextrankError as error:
                    stopped = f"{done:,} of {total:,} {name} were sent. It is safe to push again."
                    raise type(error)(f"{error} {stopped}", code=error.code) from None
                for warning in answer.pop("warnings", ()):
                    warned[warning["code"]] += warning["count"]
                    messages.setdefault(warning["code"], warning["message"])
                counts.update(answer)
                done += len(batch)
                bar.update(len(batch))
        for code, count in warned.items():
            self.report(f"{counted(count, 'warning')} of {code}: {messages[code]}")
        return counts

    def _get(self, path: str) -> Json:
        answer: Json = self.client._send(Call("GET", path, orjson.loads))
        return answer


def _call(method: str, path: str, body: bytes) -> Call[Json]:
    return Call(method, path, orjson.loads, body)


def _batches(rows: Iterable[Row], limits: Json) -> Iterator[list[bytes]]:
    """Yield encoded rows, in batches well within the service's limits."""
    batch: list[bytes] = []
    size, most = 0, min(ROWS_AT_ONCE, limits["max_batch"])
    for row in map(encoded, rows):
        if batch and (len(batch) == most or size + len(row) > limits["max_body_bytes"] / 8):
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += len(row)
    if batch:
        yield batch


def _filled(frame: pl.DataFrame) -> Iterator[Row]:
    for row in frame.iter_rows(named=True):
        yield {name: value for name, value in row.items() if value is not None}


def _user_row(profile: Profile) -> Row:
    user_id, anonymous_id = ids_of_key(profile.key)
    row: Row = {name: value for name, value in profile.attributes.items() if value != MISSING}
    unset = [name for name in profile.attributes if name not in row]
    who = {"id": user_id, "anonymous_id": anonymous_id or profile.anonymous_id}
    return row | who | {"time": profile.time or None, "unset": unset}


def _describe(counts: Counter[str], total: int) -> str:
    if not counts:
        return f"{total:,} to send."
    words = {"accepted": "stored", "duplicates": "known already", "erased": "erased earlier"}
    return ", ".join(f"{n:,} {words.get(name, name)}" for name, n in counts.items()) + "."
