"""The ranking log: rows wait in memory until the writer writes them."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from time import time as now
from typing import Any, NamedTuple

from orjson import OPT_SERIALIZE_NUMPY, dumps

from nextrank.live.follower import Follower
from nextrank.live.records import CLOCK_SKEW_S, owner_of, whole_microseconds
from nextrank.live.stores.base import Log, Record, Store
from nextrank.numeric.arrays import Ints
from nextrank.schema.columns import Entries
from nextrank.schema.items import Value
from nextrank.schema.subject import RetrievedBy
from nextrank.telemetry.metrics import Metrics

MOST_WAITING_BYTES = 32 * 2**20
ROWS_AT_ONCE = 500


@dataclass(kw_only=True)
class Ranked:
    """A case, and what an experiment needs to know of it."""

    ranking_id: str
    time: float
    user_id: str | None
    retrieved: Entries
    shown: Sequence[str]
    backend: str
    bundle: str | None
    latency_ms: float
    history: Entries | None = None  # None where the stored one was used
    context: Mapping[str, Any] | None = None
    item_id: str | None = None  # the subject of "more like this"
    retriever: RetrievedBy = "caller"
    kept: Ints | None = None  # the places in `retrieved` that were ranked, unless all were
    # The catalog's values of what the model reads: by attribute, one for each that was ranked.
    attributes: Mapping[str, Sequence[Value | None]] | None = None
    catalog: Mapping[str, Any] | None = None  # the service's catalog file, and how it is read
    pinned: Sequence[str] = ()
    scenario: str | None = None
    arm: str | None = None
    split: Mapping[str, float] | None = None
    fallback: str | None = None
    cost_usd: float | None = None
    shadow_of: str | None = None  # set on a ranking that nobody saw
    error: str | None = None

    def as_json(self) -> bytes:
        history = None if self.history is None else _spelt_out(self.history)
        changed = {"retrieved": _spelt_out(self.retrieved), "history": history}
        row = vars(self) | changed | {"time": whole_microseconds(self.time)}
        return dumps(row, default=dict, option=OPT_SERIALIZE_NUMPY)


def _spelt_out(entries: Entries) -> list[Any]:
    spelt: list[Any] = list(entries.ids)
    if entries.times is not None or entries.types:
        times = repeat(None) if entries.times is None else entries.times.tolist()
        events = zip(spelt, times, entries.types or repeat(None), strict=False)
        spelt = [{"id": item_id, "time": time, "type": kind} for item_id, time, kind in events]
    texts = ((place, text._asdict()) for place, text in entries.texts.items())
    for place, fields in chain(entries.attributes.items(), texts):
        entry = spelt[place]
        spelt[place] = {"id": entry, **fields} if type(entry) is str else {**entry, **fields}
    return spelt


class _Row(NamedTuple):
    owner: bytes
    asked_at: float
    records: list[Record]
    end: int  # the bytes that had been added once this was


class RankingLog:
    """The event loop calls `add`, and the writer `flush`."""

    def __init__(self, store: Store, follower: Follower, metrics: Metrics) -> None:
        self._store = store
        self._follower = follower
        self._waiting: deque[_Row] = deque()
        self._unchecked: list[_Row] = []
        self._added_bytes = self._flushed_bytes = 0
        self._count = metrics.counter("rankings_logged", "Rows for the ranking log.", "result")

    def add(self, ranked: Ranked) -> None:
        time = whole_microseconds(ranked.time)
        is_shown = ranked.shadow_of is None and time <= now() + CLOCK_SKEW_S
        if is_shown:
            self._follower.counters.add_shown([(time, ranked.shown)])
        if self._added_bytes - self._flushed_bytes > MOST_WAITING_BYTES:
            return self._count("dropped").inc()
        body = ranked.as_json()
        owner = owner_of(ranked.ranking_id if ranked.user_id is None else ranked.user_id)
        records = [Record(Log.RANKINGS, owner, dumps([ranked.ranking_id, time]), body)]
        if is_shown:
            shown = dumps([self._follower.worker, time, ranked.shown])
            records.append(Record(Log.SHOWN, owner, dumps(ranked.ranking_id), shown))
        self._added_bytes += len(body)
        asked_at = now() - ranked.latency_ms / 1000
        self._waiting.append(_Row(owner, asked_at, records, self._added_bytes))

    def flush(self) -> None:
        """Rows stay if it fails, and a row that is written twice counts once."""
        for _ in range(0, len(self._waiting), ROWS_AT_ONCE):
            rows = [self._waiting[at] for at in range(min(len(self._waiting), ROWS_AT_ONCE))]
            kept = [row for row in rows if not self._is_erased(row)]
            self._store.write([record for row in kept for record in row.records])
            self._unchecked += kept
            for _ in rows:
                self._flushed_bytes = self._waiting.popleft().end
            self._count("logged").inc(len(kept))
        if self._unchecked:
            # Another worker may have erased a user between our last look and our write.
            self._follower.catch_up()
            if owners := {row.owner for row in self._unchecked if self._is_erased(row)}:
                logs = (Log.RANKINGS, Log.SHOWN)
                self._store.write([], [(log, owner) for owner in owners for log in logs])
            self._unchecked = []

    def _is_erased(self, row: _Row) -> bool:
        return self._follower.histories.erased.get(row.owner, 0) >= row.asked_at
