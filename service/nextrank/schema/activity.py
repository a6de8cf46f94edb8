"""Counts each item's recent events and showings. Training and live state feed the same counters."""

import math
from collections.abc import Container, Iterable, Sequence
from copy import copy
from functools import cached_property
from itertools import compress, repeat

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Arrays, Bools, Ints, Times
from nextrank.numeric.compiled import compiled, read_only
from nextrank.schema.choices import NO_CHOICES, Choices, unknown_key
from nextrank.schema.columns import Items
from nextrank.schema.event_types import BY_NAME, TypeMeanings
from nextrank.schema.items import NO_ROW
from nextrank.schema.spelling import plain_query

HOUR, DAY = 3600.0, 86400.0
HALF_LIVES = (600.0, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, math.inf)
RECENT_S = 300  # a request this far behind the counters still counts as about the present
PAUSE_S, RESUMED_AFTER = DAY, 20  # a silence this long counts as over after this many new times
FIRST, LAST = -2, -1  # the columns that follow the counts
TOTALS = ("purchases", "negatives")  # these counters give the return rate, and do not decay
COUNTERS = ("events", "targets", "shown", *TOTALS)
# An id outside the catalog is forgotten after this long without an event or a showing.
QUIET_S = 30 * DAY
# At most this many such ids are kept, and fewer if they are long.
UNKNOWN_IDS, USUAL_ID_CHARS = 50_000, 64
Table = NDArray[np.float64]


class Counter:
    """Keeps a row per item: its count at each half-life as of LAST, then its FIRST and LAST times.

    The order in which events are added changes nothing. One thread may add while others read.
    """

    def __init__(
        self, half_lives: Times, table: Table | None = None, latest: Times | None = None
    ) -> None:
        self.half_lives = half_lives
        self._own = np.zeros((0, len(half_lives) + 2)) if table is None else read_only(table)
        self.table = read_only(self._own)
        self.until = float(self.table[:, LAST].max(initial=0))  # the time of the newest event
        self.latest = np.array([self.until]) if latest is None else latest  # distinct times
        self.clock = _clock(self.latest)

    def add(self, rows: Ints, times: Times) -> None:
        needed = int(rows.max(initial=NO_ROW)) + 1
        # A bundle's table is shared between workers until the first live event.
        if needed > len(self._own) or not self._own.flags.writeable:
            spare = needed - len(self._own) + needed // 8 if needed > len(self._own) else 0
            self._own = np.pad(self._own, ((0, spare), (0, 0)))
            self.table = read_only(self._own)
        _add(self._own, self.half_lives, rows, times)
        self.until = float(times.max(initial=self.until))
        self.latest = np.union1d(self.latest, times)[-RESUMED_AFTER:]
        self.clock = _clock(self.latest)

    def rows_at(self, rows: Ints) -> Table:
        """Return a copy of these rows, with zeros for those that the table is too short for."""
        found, is_held = np.zeros((len(rows), self.table.shape[1])), rows < len(self.table)
        found[is_held] = self.table[rows[is_held]]
        return found

    def with_rows(self, rows: Ints, table: Table, latest: Times) -> "Counter":
        """Return a copy in which these rows are replaced, and which has seen the `latest` times."""
        changed = copy(self)
        if len(rows):
            changed._own = np.pad(self._own, ((0, max(rows.max() + 1 - len(self._own), 0)), (0, 0)))
            changed._own[rows] = table
            changed.table = read_only(changed._own)
        changed.until = float(latest.max(initial=self.until))
        changed.latest, changed.clock = latest, _clock(latest)
        return changed

    def is_ahead_of(self, time: float) -> bool:
        return time < self.until - RECENT_S

    def has(self, rows: Ints) -> Bools:
        found = (rows >= 0) & (rows < len(table := self.table))
        found[found] = table[rows[found], FIRST - 1] > 0
        return found


def _clock(latest: Times) -> float:
    """Return the time that counts decay up to: the newest, or the start of a pause just ended.

    Otherwise the first click after a pause would leave nothing of any trend.
    """
    gaps = np.diff(latest) * (latest[:-1] > 0)
    return float(latest[gaps.argmax() if gaps.max(initial=0) > PAUSE_S else -1])


class Activity:
    """Holds the counters. The bundle's rows come first, then ids seen only in live state."""

    events: Counter  # all but the returns and dislikes, which are `negatives`
    targets: Counter  # it stays empty without `target_types`
    shown: Counter
    purchases: Counter
    negatives: Counter

    def __init__(
        self,
        arrays: Arrays,
        item_ids: Sequence[str],
        target_types: Sequence[str],
        meanings: TypeMeanings = BY_NAME,
    ) -> None:
        half_lives, forever = np.array(arrays.get("half_lives", HALF_LIVES)), np.array([math.inf])
        self._empty, self._no_totals = Counter(half_lives), Counter(forever)
        self._trained = [
            Counter(
                forever if name in TOTALS else half_lives,
                arrays.get(name),
                arrays.get(f"{name}.latest"),
            )
            for name in COUNTERS
        ]
        self._put(map(copy, self._trained))
        self._trained_choices = Choices(arrays)
        self.choices = self._trained_choices.with_live({})
        self.trained_until = max(self.events.until, self.negatives.until)
        self._target_types, self._meanings = frozenset(target_types), meanings
        self._item_ids = item_ids
        self._added: dict[str, int] = {}
        self.most_added = math.inf  # once it has this many added ids, new ones are not counted

    @property
    def added_count(self) -> int:
        return len(self._added)

    def add_events(
        self,
        ids: Sequence[str],
        times: Times,
        types: Sequence[str | None],
        queries: Sequence[str | None] = (),
    ) -> None:
        """Count these events. The caller must pass each only once, and not before its time."""
        rows = self._rows_making_room(ids)
        counted = {kind: self._counters_of(kind) for kind in set(types)}
        for name in set().union(*counted.values()):
            is_wanted = {kind: name in names for kind, names in counted.items()}
            wanted = np.fromiter(map(is_wanted.__getitem__, types), np.bool_, len(rows))
            getattr(self, name).add(rows[wanted], times[wanted])
        for at in compress(range(len(queries)), queries):
            if "negatives" not in counted[types[at]]:
                key = self._rows[ids[at]] if ids[at] in self._rows else unknown_key(ids[at])
                self.choices.add(plain_query(queries[at] or ""), key, times.item(at))

    def add_shown(self, ids: Sequence[str], time: float | Times) -> None:
        self.shown.add(self._rows_making_room(ids), np.full(len(ids), time, np.float64))

    def row(self, item_id: str) -> int:
        return self._rows.get(item_id, self._added.get(item_id, NO_ROW))

    def rows(self, items: Items) -> Ints:
        if not self._added:
            return items.rows
        rows, others = items.rows.copy(), (items.rows == NO_ROW).nonzero()[0].tolist()
        rows[others] = [self._added.get(items.ids[place], NO_ROW) for place in others]
        return rows

    def as_trained(self) -> "Activity":
        """Return the bundle's counters, without what live state has added."""
        trained = copy(self)
        trained._put(self._trained)
        trained.choices = self._trained_choices
        return trained

    def restarted(self) -> "Activity":
        """Return the bundle's counters, for live state to add to from the start."""
        fresh = copy(self)
        fresh._put(map(copy, self._trained))
        fresh._rows, fresh._added, fresh.most_added = self._rows, {}, math.inf
        fresh.choices = self._trained_choices.with_live({})
        return fresh

    def live_counts(self) -> tuple[list[str], Arrays]:
        """Return the added ids, and the rows of each counter that live state has changed."""
        arrays = self.choices.live_arrays()
        for name, trained in zip(COUNTERS, self._trained, strict=True):
            counter: Counter = getattr(self, name)
            totals = counter.table[:, FIRST - 1].copy()
            totals[: len(trained.table)] -= trained.table[:, FIRST - 1]
            arrays[f"{name}.rows"] = rows = np.flatnonzero(totals)
            arrays |= {name: counter.table[rows], f"{name}.latest": counter.latest}
        return list(self._added), arrays

    def with_live_counts(self, ids: Sequence[str], arrays: Arrays) -> "Activity":
        """Return the bundle's counters with what `live_counts` gave."""
        counted = self.restarted()
        counted._added = {key: row for row, key in enumerate(ids, len(self._rows))}
        counted.choices = self._trained_choices.with_live(arrays)
        counted._put(
            trained.with_rows(arrays[f"{name}.rows"], arrays[name], arrays[f"{name}.latest"])
            if name in arrays
            else copy(trained)
            for name, trained in zip(COUNTERS, self._trained, strict=True)
        )
        return counted

    def without_quiet_ids(self, catalog: Container[str]) -> "Activity":
        """Return counters without the ids outside the catalog that are quiet, or too many."""
        (ids, arrays), first = self.live_counts(), len(self._rows)
        added = np.arange(first, first + len(ids))
        had, shown = (each.rows_at(added)[:, LAST] for each in (self.events, self.shown))
        # A pause in the feed leaves the clock behind, so that a whole shop is not forgotten.
        is_kept = (had > self.events.clock - QUIET_S) & (had > 0)
        is_kept |= (shown > self.shown.clock - QUIET_S) & (shown > 0)
        is_known = np.array([key in catalog for key in ids], np.bool_)
        unknown, is_kept = np.flatnonzero(is_kept & ~is_known), is_kept | is_known
        unknown = unknown[np.lexsort((-shown[unknown], -had[unknown]))]
        costs = np.maximum(np.fromiter(map(len, ids), np.int64, len(ids)) / USUAL_ID_CHARS, 1)
        is_kept[unknown[costs[unknown].cumsum() > UNKNOWN_IDS]] = False
        stays = np.append(np.ones(first, np.bool_), is_kept)
        for name in COUNTERS:
            rows = arrays[f"{name}.rows"]
            arrays[name] = arrays[name][stays[rows]]
            arrays[f"{name}.rows"] = (stays.cumsum() - 1)[rows[stays[rows]]]
        return self.with_live_counts(list(compress(ids, is_kept.tolist())), arrays)

    def as_of(self, time: float) -> "Activity":
        """Return counters that know nothing later than `time`, for a request about the past.

        A counter cannot be wound back, so one that is ahead is replaced by the bundle's, or empty.
        """
        if not time < max(self.events.until, self.shown.until, self.negatives.until) - RECENT_S:
            return self
        earlier = self.as_trained()
        if not self.events.is_ahead_of(time):
            earlier.events, earlier.targets = self.events, self.targets
            earlier.choices = self.choices
            if not self.negatives.is_ahead_of(time):
                earlier.purchases, earlier.negatives = self.purchases, self.negatives
        elif earlier.events.is_ahead_of(time):
            earlier.events = earlier.targets = earlier.shown = self._empty
            earlier.choices = NO_CHOICES
        if earlier.shown.is_ahead_of(time):
            earlier.shown = self._empty
        if earlier.negatives.is_ahead_of(time):
            earlier.purchases = earlier.negatives = self._no_totals
        return earlier

    def arrays(self) -> Arrays:
        arrays = {"half_lives": self.events.half_lives, **self.choices.arrays()}
        for name in COUNTERS:
            counter: Counter = getattr(self, name)
            arrays |= {name: counter.table, f"{name}.latest": counter.latest}
        return arrays

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {item_id: row for row, item_id in enumerate(self._item_ids)}

    def _put(self, counters: Iterable[Counter]) -> None:
        self.events, self.targets, self.shown, self.purchases, self.negatives = counters

    def _counters_of(self, kind: str | None) -> set[str]:
        meaning = self._meanings.of(kind)
        if meaning.negative:
            return {"negatives"}
        if meaning.is_unseen:  # where training saw only targets, `events` counts targets too
            return {"events"} if self._meanings.browsing else set()
        is_target = self._target_types and meaning.name in (None, *self._target_types)
        return {"events", *["targets"] * bool(is_target), *["purchases"] * meaning.is_purchase}

    def _rows_making_room(self, ids: Sequence[str]) -> Ints:
        known, added = self._rows, self._added
        rows = np.fromiter(map(known.get, ids, repeat(NO_ROW)), np.int64, len(ids))
        others = (rows == NO_ROW).nonzero()[0].tolist()
        if len(added) < self.most_added:
            rows[others] = [added.setdefault(ids[at], len(known) + len(added)) for at in others]
        else:
            rows[others] = [added.get(ids[at], NO_ROW) for at in others]
        return rows


@compiled
def _add(table: Table, half_lives: Times, rows: Ints, times: Times) -> None:
    for event in range(len(rows)):
        if rows[event] == NO_ROW:
            continue
        row, time = table[rows[event]], times[event]
        if row[len(half_lives) - 1] == 0:
            row[FIRST] = row[LAST] = time
        gap = time - row[LAST]
        for column in range(len(half_lives)):
            decay = math.exp2(-abs(gap) / half_lives[column])
            row[column] = row[column] * decay + 1 if gap >= 0 else row[column] + decay
        row[FIRST], row[LAST] = min(row[FIRST], time), max(row[LAST], time)
