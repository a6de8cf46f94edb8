"""Looks up a user's events in a log, as a request would carry them."""

import numpy as np

from nextrank.numeric.arrays import Bools, Ints
from nextrank.schema.columns import Entries
from nextrank.schema.events import EventLog


class Pasts:
    def __init__(self, log: EventLog) -> None:
        self._events = log.events
        self._users = {user_id: user for user, user_id in enumerate(log.user_ids)}
        self._ids = np.array(log.item_ids, object)
        self._types = np.array([*(name or None for name in log.type_names), None], object)

    def before(self, user_id: str | None, time: float | None) -> Entries:
        """Return the user's events strictly before `time`, or all of them if it is None."""
        return self.entries(self._span(user_id, -np.inf, np.inf if time is None else time))

    def between(self, user_id: str | None, start: float, end: float, chosen: Bools) -> list[str]:
        """Return the items of the user's chosen events in that period."""
        span = self._span(user_id, start, end)
        return list(self._ids[self._events.items[span][chosen[span]]])

    def entries(self, events: slice | Ints) -> Entries:
        log = self._events
        return Entries(
            self._ids[log.items[events]].tolist(),
            times=log.times[events].copy() if log.timed else None,
            types=self._types[log.types[events]].tolist(),
        )

    def _span(self, user_id: str | None, start: float, end: float) -> slice:
        if (user := self._users.get(user_id or "")) is None:
            return slice(0, 0)
        first, last = self._events.offsets[user : user + 2]
        if not self._events.timed:
            return slice(first, last)
        return slice(*first + self._events.times[first:last].searchsorted([start, end]))
