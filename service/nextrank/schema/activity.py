"""How often each item was lately had and shown. Training and live state feed the same counters."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextrank.arrays import Arrays, Ints, Times
from nextrank.compiled import compiled
from nextrank.schema.items import NO_ROW

HOUR, DAY = 3600.0, 86400.0
HALF_LIVES = (600.0, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, math.inf)
FIRST, LAST = -2, -1  # the columns that follow the counts
Table = NDArray[np.float64]


class Counter:
    """A row per item: its count at each half-life as of LAST, then its FIRST and LAST times.

    The order in which events are added changes nothing. One thread may add while others read.
    """

    def __init__(self, half_lives: Times, table: Table | None = None) -> None:
        self.half_lives = half_lives
        self.table = np.zeros((0, len(half_lives) + 2)) if table is None else table
        self.until = float(self.table[:, LAST].max(initial=0))  # the time of the newest event

    def add(self, rows: Ints, times: Times) -> None:
        needed = int(rows.max(initial=NO_ROW)) + 1
        # A bundle's table is shared between workers until the first live event.
        if needed > len(self.table) or not self.table.flags.writeable:
            spare = needed - len(self.table) + needed // 8 if needed > len(self.table) else 0
            self.table = np.pad(self.table, ((0, spare), (0, 0)))
        _add(self.table, self.half_lives, rows, times)
        self.until = float(times.max(initial=self.until))


class Activity:
    """Rows are the bundle's, followed by ids that only live events have named."""

    def __init__(
        self, arrays: Arrays, item_ids: Sequence[str], target_types: Sequence[str]
    ) -> None:
        half_lives = np.array(arrays.get("half_lives", HALF_LIVES))
        self.events = Counter(half_lives, arrays.get("events"))
        self.targets = Counter(half_lives, arrays.get("targets"))  # empty without `target_types`
        self.shown = Counter(half_lives, arrays.get("shown"))
        self.trained_until = self.events.until
        self._target_types = frozenset(target_types)
        self._rows = {item_id: row for row, item_id in enumerate(item_ids)}

    def add_events(self, ids: Sequence[str], times: Times, types: Sequence[str | None]) -> None:
        """Give each event once, and none before its time has come."""
        rows = self._rows_making_room(ids)
        self.events.add(rows, times)
        if self._target_types:
            wanted = np.array([kind is None or kind in self._target_types for kind in types], "?")
            self.targets.add(rows[wanted], times[wanted])

    def add_shown(self, ids: Sequence[str], time: float | Times) -> None:
        self.shown.add(self._rows_making_room(ids), np.full(len(ids), time, np.float64))

    def row(self, item_id: str) -> int:
        return self._rows.get(item_id, NO_ROW)

    def arrays(self) -> Arrays:
        tables = {name: getattr(self, name).table for name in ("events", "targets", "shown")}
        return {"half_lives": self.events.half_lives, **tables}

    def _rows_making_room(self, ids: Sequence[str]) -> Ints:
        rows = self._rows
        return np.array([rows.setdefault(item_id, len(rows)) for item_id in ids], np.int64)


@compiled
def _add(table: Table, half_lives: Times, rows: Ints, times: Times) -> None:
    for event in range(len(rows)):
        row, time = table[rows[event]], times[event]
        if row[len(half_lives) - 1] == 0:
            row[FIRST] = row[LAST] = time
        gap = time - row[LAST]
        for column in range(len(half_lives)):
            decay = math.exp2(-abs(gap) / half_lives[column])
            row[column] = row[column] * decay + 1 if gap >= 0 else row[column] + decay
        row[FIRST], row[LAST] = min(row[FIRST], time), max(row[LAST], time)
