"""Writes out all that is held on a user, a page at a time, so that no step holds the GIL long."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from nextrank.live.histories import Histories
from nextrank.live.records import owner_of
from nextrank.live.stores import decoded, owned_pages
from nextrank.live.stores.base import Log, Store
from nextrank.schema.columns import Entries

AT_ONCE = 2000


def held_as_json(user_id: str, histories: Histories, store: Store | None) -> bytes:
    """Return the answer to GET /users/{id}."""
    history, stored_events, rankings = _Columns(), 0, []
    for trained in _rows_of(histories.trained(user_id)):
        history.add(trained)
    for rows in _oldest_first(store, Log.EVENTS, user_id):
        stored_events += len(rows)
        history.add(histories.untrained(user_id, rows))
    for rows in _oldest_first(store, Log.RANKINGS, user_id):
        rankings.append(orjson.dumps([{"ranking_id": name, "time": at} for name, at in rows]))
    start = orjson.dumps({"user_id": user_id, "stored_events": stored_events})[:-1]
    events, logged = _spliced(history.by_time()), _spliced(rankings)
    return b"".join([start, b',"history":[', *events, b'],"rankings":[', *logged, b"]}"])


class _Columns:
    """Keeps events in arrays, as collecting a million lists would stop every thread."""

    def __init__(self) -> None:
        self._codes: dict[str | None, int] = {}
        self._parts = [np.zeros((0, 3))]

    def add(self, rows: Sequence[Sequence[Any]]) -> None:
        codes = self._codes
        coded = [
            (codes.setdefault(item, len(codes)), time, codes.setdefault(kind, len(codes)))
            for item, time, kind, *_ in rows
        ]
        self._parts.append(np.array(coded, np.float64).reshape(-1, 3))

    def by_time(self) -> Iterator[bytes]:
        """Yield JSON lists of the events. Those without a time come first."""
        events, names = np.concatenate(self._parts), list(self._codes)
        order = np.nan_to_num(events[:, 1], nan=-np.inf).argsort(kind="stable")
        for start in range(0, len(order), AT_ONCE):
            rows = events[order[start : start + AT_ONCE]].tolist()
            yield orjson.dumps(
                [
                    {"id": names[int(i)], "time": at, "type": names[int(kind)]}
                    for i, at, kind in rows
                ]
            )


def _rows_of(history: Entries) -> Iterator[list[tuple[str, float, str | None]]]:
    for start in range(0, len(history), AT_ONCE):
        part = slice(start, start + AT_ONCE)
        times = repeat(np.nan) if history.times is None else history.times[part].tolist()
        types = history.types[part] if history.types else repeat(None)
        yield list(zip(history.ids[part], times, types, strict=False))


def _oldest_first(store: Store | None, log: Log, user_id: str) -> Iterator[list[Any]]:
    pages = list(owned_pages(store, log, owner_of(user_id))) if store else []
    for page in reversed(pages):
        rows = decoded(page.joined)[::-1]
        yield from (rows[start : start + AT_ONCE] for start in range(0, len(rows), AT_ONCE))


def _spliced(lists: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the parts that make one JSON list's content of several lists."""
    for number, part in enumerate(lists):
        yield (b"," if number else b"") + part[1:-1]
