"""Writes out all that is held on a person, a page at a time, so no step holds the GIL for long."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
import orjson

from nextrank.live.histories import Histories
from nextrank.live.merging import Merger
from nextrank.live.records import keeps_its_order, owner_of, read_event
from nextrank.live.stores import decoded, owned_pages
from nextrank.live.stores.base import Log, Store
from nextrank.numeric.arrays import Ints, Times
from nextrank.schema.ids import ids_of_key, is_visitor, trimmed_key
from nextrank.schema.people import Person, Share, person_of
from nextrank.schema.writes import Event, events_of

AT_ONCE = 2000
DETAILS = ("quantity", "value", "order_id", "query")


def held_as_json(sent_key: str, histories: Histories, store: Store | None) -> bytes:
    """Return the answer to GET /users/{id}."""
    key, merger = trimmed_key(sent_key), histories.merger
    known = cache(partial(histories.without_events, store=store))
    user_id, visitor = (None, key) if is_visitor(key) else (key, None)
    person = person_of(user_id, visitor, np.inf, known)
    history, stored_events, rankings = _Columns(merger, person), 0, []
    for share in (*person.shares, *[Share(sent_key, known(sent_key))] * (sent_key != key)):
        trained = trained_events(merger, share.key)
        while events := list(islice(trained, AT_ONCE)):
            history.add(share, events, [True] * len(events))
        for rows in _oldest_first(store, Log.EVENTS, share.key, bodies=True):
            stored_events += len(rows)
            rows = list(merger.untrained(share.key, merger.counted(share.key, rows)))
            history.add(share, list(map(read_event, rows)), list(map(keeps_its_order, rows)))
        for rows in _oldest_first(store, Log.RANKINGS, share.key):
            rankings.append(orjson.dumps([{"ranking_id": name, "time": at} for name, at in rows]))
    start: dict[str, object] = {
        "user_id": sent_key if sent_key != key else person.user_id or "",
        "stored_events": stored_events,
    }
    visitors = [ids_of_key(share.key)[1] for share in person.shares if is_visitor(share.key)]
    start |= {"anonymous_ids": visitors} if visitors else {}
    start |= {"attributes": dict(person.attributes)} if person.attributes else {}
    past, logged = _spliced(history.by_time()), _spliced(rankings)
    parts = [orjson.dumps(start)[:-1], b',"history":[', *past, b'],"rankings":[', *logged, b"]}"]
    return b"".join(parts)


def trained_events(merger: Merger, key: str) -> Iterator[Event]:
    """Yield the bundle's events of this key. Those of a log without times have NaN."""
    history = merger.trained(key, None).events
    queries = merger.users.queries(key) if merger.users and history.ids else None
    queries = queries and queries[len(queries) - len(history) :]
    for start in range(0, len(history), AT_ONCE):
        span = slice(start, start + AT_ONCE)
        yield from events_of(key, history.take(span), queries[span] if queries else ())


class _Columns:
    """Keeps events in arrays, as collecting a million tuples would stop every thread."""

    def __init__(self, merger: Merger, person: Person) -> None:
        self._merger, self._person = merger, person
        self._codes: dict[object, int] = {None: 0}
        self._parts = [np.zeros((0, 3 + len(DETAILS)))]
        # Each event has its share's number, its hash, and whether it keeps its order.
        self._ties = [np.zeros((0, 3), np.uint64)]

    def add(self, share: Share, events: Sequence[Event], in_order: list[bool]) -> None:
        if not events:
            return
        codes = self._codes
        _, items, seconds, types, _, *details = zip(*events, strict=True)
        columns = (items, types, *details[: len(DETAILS)])
        coded = [[codes.setdefault(value, len(codes)) for value in each] for each in columns]
        times, ties = np.array(seconds), np.zeros((len(events), 3), np.uint64)
        ties[:, 0] = sum(other.key < share.key for other in self._person.shares)
        ties[:, 1], ties[:, 2] = self._merger.ties(trimmed_key(share.key), items, times), in_order
        own = self._person.owns(share, times) if share.logins else slice(None)
        self._parts.append(np.column_stack([times, *coded])[own])
        self._ties.append(ties[own])

    def by_time(self) -> Iterator[bytes]:
        """Yield JSON lists of the events. Those without a time come first."""
        events, ties, names = (
            np.concatenate(self._parts),
            np.concatenate(self._ties),
            [*self._codes],
        )
        # A basket that live events have added to is put in order anew, as `Merger` does it.
        is_anew = np.isin(events[:, 0], events[ties[:, 2] == 0, 0]) & (ties[:, 1] > 0)
        types, orders = (_text_ranks(events[:, at] * is_anew, names) for at in (2, 5))
        within = orders, types, ties[:, 1] * is_anew
        order = np.lexsort((*within, ties[:, 0], np.nan_to_num(events[:, 0], nan=-np.inf)))
        for start in range(0, len(order), AT_ONCE):
            rows = events[order[start : start + AT_ONCE]]
            found = []
            for time, (item, kind, *more) in zip(
                rows[:, 0].tolist(), rows[:, 1:].astype(int).tolist(), strict=True
            ):
                found.append(event := {"id": names[item], "time": time, "type": names[kind]})
                if any(more):
                    event |= {n: names[code] for n, code in zip(DETAILS, more, strict=True) if code}
            yield orjson.dumps(found)


def _text_ranks(codes: Times, names: Sequence[Any]) -> Ints:
    used, places = np.unique(codes, return_inverse=True)
    texts = np.array([names[int(code)] or "" for code in used.tolist()], object)
    ranks: Ints = texts.argsort().argsort()[places]
    return ranks


def _oldest_first(
    store: Store | None, log: Log, key: str, bodies: bool = False
) -> Iterator[list[Any]]:
    pages = list(owned_pages(store, log, owner_of(key), bodies)) if store else []
    for page in reversed(pages):
        rows = decoded(page.joined)[::-1]
        yield from (rows[start : start + AT_ONCE] for start in range(0, len(rows), AT_ONCE))


def _spliced(lists: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the parts that make one JSON list's content of several lists."""
    for number, part in enumerate(lists):
        yield (b"," if number else b"") + part[1:-1]
