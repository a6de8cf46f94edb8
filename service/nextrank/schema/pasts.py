"""Looks up in a log what a request would have known, with the code that serves."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np

from nextrank.schema.columns import Entries
from nextrank.schema.events import EventLog
from nextrank.schema.ids import visitor_key
from nextrank.schema.items import NO_ATTRIBUTES, Attributes
from nextrank.schema.people import Known, Login, Person, person_of


class Pasts:
    def __init__(self, log: EventLog, attributes: Mapping[str, Attributes] | None = None) -> None:
        self._log, self._attributes = log, attributes or {}
        self._logins = logins_by_key(log)
        self._known = lru_cache(2048)(self._known_under)

    def person(self, user_id: str | None, anonymous_id: str | None, time: float | None) -> Person:
        visitor = None if anonymous_id is None else visitor_key(anonymous_id)
        return person_of(user_id, visitor, _or_never(time), self._known)

    def before(self, user_id: str | None, anonymous_id: str | None, time: float | None) -> Entries:
        """Return the person's events strictly before `time`, or all of them if it is None."""
        person = self.person(user_id, anonymous_id, time)
        return person.events(partial(Entries.before, time=_or_never(time)))

    def _known_under(self, key: str) -> Known:
        log, span = self._log, slice(0, 0)
        row = bisect_left(log.user_ids, key)
        if row < len(log.user_ids) and log.user_ids[row] == key:
            span = slice(*log.sequences.offsets[row : row + 2])
        attributes = self._attributes.get(key, NO_ATTRIBUTES)
        return Known(log.entries(span), self._logins.get(key, ()), attributes)


def logins_by_key(log: EventLog) -> dict[str, list[Login]]:
    """Return the logins of each visitor and of each user, oldest first."""
    found: defaultdict[str, list[Login]] = defaultdict(list)
    for visitor, time, user_id in log.logins:
        found[visitor].append((time, user_id))
        found[user_id].append((time, visitor))
    return {key: sorted(logins) for key, logins in found.items()}


def _or_never(time: float | None) -> float:
    return np.inf if time is None or np.isnan(time) else time
