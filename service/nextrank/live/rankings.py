"""The ranking log: rows wait in memory until the writer writes them."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from operator import attrgetter
from time import time as now
from typing import Any, NamedTuple

from orjson import OPT_SERIALIZE_NUMPY, dumps

from nextrank.live.counters import Showing
from nextrank.live.follower import Follower
from nextrank.live.records import CLOCK_SKEW_S, owner_of, whole_microseconds
from nextrank.live.stores.base import Log, Record, UnknownOutcomeError
from nextrank.numeric.arrays import Ints
from nextrank.schema.columns import Entries
from nextrank.schema.ids import key_of_ids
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
    anonymous_id: str | None = None
    retrieved: Entries
    shown: Sequence[str]
    backend: str
    bundle: str | None
    latency_ms: float
    history: Entries | None = None  # None where the stored one was used
    context: Mapping[str, Any] | None = None
    item_id: str | None = None  # the subject of "more like this"
    cart: Sequence[str] | None = None
    query: str | None = None
    retriever: RetrievedBy = "caller"
    kept: Ints | None = None  # the places in `retrieved` that were ranked, unless all were
    # The catalog's values of what the model reads: by attribute, one for each that was ranked.
    attributes: Mapping[str, Sequence[Value | None]] | None = None
    catalog: Mapping[str, Any] | None = None  # the service's catalog file, and how it is read
    pinned: Sequence[str] = ()
    scenario: str | None = None
    arm: str | None = None
    split: Mapping[str, float] | None = None
    test: Mapping[str, Any] | None = None  # with a scenario: its `Plan`
    no_match: bool = False  # no candidate had a word of the query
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
    if entries.amounts is not None:
        sizes = entries.amounts.tolist()
        spelt = [
            {
                **({"id": entry} if type(entry) is str else entry),
                "quantity": quantity,
                "value": value,
            }
            for entry, (quantity, value) in zip(spelt, sizes, strict=True)
        ]
    texts = ((place, text._asdict()) for place, text in entries.texts.items())
    for place, fields in chain(entries.attributes.items(), texts):
        entry = spelt[place]
        spelt[place] = {"id": entry, **fields} if type(entry) is str else {**entry, **fields}
    return spelt


class _Row(NamedTuple):
    owner: bytes
    asked_at: float
    records: list[Record]
    showing: Showing | None
    end: int  # the bytes that had been added once this was


class RankingLog:
    """The event loop calls `add`, and the writer `flush`."""

    def __init__(self, follower: Follower, metrics: Metrics) -> None:
        self.unlogged = 0  # rows that were counted as shown, and then left out for an erasure
        self.is_in_doubt = False  # the store may hold some of the rows that are waiting
        self._follower = follower
        self._waiting: deque[_Row] = deque()
        self._added_bytes = self._flushed_bytes = 0
        self._count = metrics.counter("rankings_logged", "Rows for the ranking log.", "result")

    def add(self, ranked: Ranked) -> None:
        if self._added_bytes - self._flushed_bytes > MOST_WAITING_BYTES:
            return self._count("dropped").inc()
        time, body, showing = whole_microseconds(ranked.time), ranked.as_json(), None
        owner = owner_of(key_of_ids(ranked.user_id, ranked.anonymous_id) or ranked.ranking_id)
        records = [Record(Log.RANKINGS, owner, dumps([ranked.ranking_id, time]), body)]
        if ranked.shadow_of is None and time <= now() + CLOCK_SKEW_S:
            showing = time, ranked.shown
            shown = dumps([self._follower.worker, *showing])
            records.append(Record(Log.SHOWN, owner, dumps(ranked.ranking_id), shown))
        self._added_bytes += len(body)
        row = _Row(owner, now() - ranked.latency_ms / 1000, records, showing, self._added_bytes)
        with (counters := self._follower.counters).lock:  # so that a recount takes it once
            self._waiting.append(row)
            if showing:
                counters.add_shown([showing])

    def unflushed(self) -> list[Showing]:
        """Return the showings that the journal lacks. The caller holds the counters' lock."""
        return [row.showing for row in self._waiting if row.showing]

    def flush(self, write: Callable[[Callable[[], list[Record]]], object]) -> None:
        """Write the rows. They stay if that fails, and a row that is written twice counts once."""
        for _ in range(0, len(self._waiting), ROWS_AT_ONCE):
            rows = [self._waiting[at] for at in range(min(len(self._waiting), ROWS_AT_ONCE))]
            try:
                write(partial(self._records, rows))
            except UnknownOutcomeError:
                self.is_in_doubt = True
                raise
            for _ in rows:
                self._flushed_bytes = self._waiting.popleft().end
            erased = sum(map(self._is_erased, rows))
            self.unlogged, self.is_in_doubt = self.unlogged + erased, False
            self._count("logged").inc(len(rows) - erased)

    def _records(self, rows: list[_Row]) -> list[Record]:
        records = [record for row in rows if not self._is_erased(row) for record in row.records]
        return sorted(records, key=attrgetter("log"))  # Redis adds a run of one log in one call

    def _is_erased(self, row: _Row) -> bool:
        return self._follower.histories.erased.get(row.owner, 0) >= row.asked_at
