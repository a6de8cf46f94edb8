"""Joins visitors' events to their users', for serving and for training alike.

A visitor's event belongs to whoever last logged in on that device, or else to the first who does.
Only logins before a ranking's moment count for that ranking.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nextrank.numeric.arrays import Bools, Times
from nextrank.schema.columns import Entries
from nextrank.schema.items import Attributes

MOST_VISITORS = 100  # a ranking reads this many of a user's devices, the latest first
MOST_EVENTS = 20_000  # of one person in a ranking; a crawler's would stall the worker

Login = tuple[float, str]  # its time, and the key on its other side


@dataclass(slots=True, eq=False)
class Known:
    """Holds what is known under one key. It is replaced when that changes, and never edited."""

    events: Entries = field(default_factory=lambda: Entries([]))  # oldest first
    logins: Sequence[Login] = ()  # sorted
    attributes: Attributes = field(default_factory=dict)

    def logins_before(self, time: float) -> Sequence[Login]:
        return self.logins[: bisect_left(self.logins, (time, ""))] if self.logins else ()

    def visitors_before(self, time: float) -> list[str]:
        """Return a user's visitors, the latest first."""
        latest = dict.fromkeys(key for _, key in reversed(self.logins_before(time)))
        return list(latest)[:MOST_VISITORS]


class Share(NamedTuple):
    """A share is the part of one key's events that is a person's, going by its first `logins`."""

    key: str
    known: Known
    logins: int = 0  # with none, all of the events are


class Person(NamedTuple):
    user_id: str | None  # None for a visitor who has not logged in
    shares: tuple[Share, ...]  # sorted by key

    def events(self, upto: Callable[[Entries], Entries]) -> Entries:
        """Return the person's events in their baskets, of those that `upto` lets through."""
        parts = [self._own(upto(share.known.events), share) for share in self.shares]
        return Entries.by_time(parts).newest(MOST_EVENTS).in_baskets()

    @property
    def attributes(self) -> Attributes:
        """Return the user's attributes, over those of visitors who first logged in as them."""
        if len(self.shares) == 1:
            return self.shares[0].known.attributes
        merged: Attributes = {}
        for _, known, logins in sorted(self.shares, key=lambda share: share.key == self.user_id):
            if known.attributes and (not logins or known.logins[0][1] == self.user_id):
                merged = {**merged, **known.attributes}
        return merged

    def owns(self, share: Share, times: Times) -> Bools:
        """Say which of a visitor's events at these times are this person's."""
        login_times, users = zip(*share.known.logins[: share.logins], strict=True)
        latest = np.searchsorted(login_times, np.nan_to_num(times), "right") - 1
        is_theirs: Bools = np.array([user == self.user_id for user in users])[latest.clip(min=0)]
        return is_theirs

    def _own(self, events: Entries, share: Share) -> Entries:
        if not share.logins or events.times is None:
            return events
        return events.take(np.flatnonzero(self.owns(share, events.times)))


def user_behind(user_id: str | None, visitor: Known | None, time: float) -> str | None:
    """Return the user who is asking: the one named, or else the device's last to log in."""
    if user_id is None and visitor and (logins := visitor.logins_before(time)):
        return logins[-1][1]
    return user_id


def person_of(
    user_id: str | None, visitor: str | None, time: float, known: Callable[[str], Known]
) -> Person:
    """Return who is asking at `time`. A visitor who has never logged in counts as this user."""
    user_id = user_behind(user_id, known(visitor) if visitor else None, time)
    shares = {}
    if user_id is not None:
        shares[user_id] = Share(user_id, user := known(user_id))
        for key in user.visitors_before(time):
            if logins := len((device := known(key)).logins_before(time)):
                shares[key] = Share(key, device, logins)
    if visitor and visitor not in shares:
        shares[visitor] = Share(visitor, device := known(visitor), len(device.logins_before(time)))
    return Person(user_id, tuple(shares[key] for key in sorted(shares)))
