"""Measures how much likelier the candidate is among users with this user's attributes."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal
from nextrank.features.layout import Layout
from nextrank.features.lineup import UNKNOWN, Lineup
from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import kernel
from nextrank.schema.sequences import distinct

PARTS = ("lift", "sure_lift", "users")
ROW_BITS = 32
ALL_ITEMS = 2**ROW_BITS - 1  # the row under which an audience's total is kept
FEWEST_USERS = 3  # a smaller audience would only repeat its users' own histories


class Audience(NamedTuple):
    """Counts the users of each item in each audience, for the pairs that have any."""

    # The keys are sorted. Each has an audience in its high bits, and a row in its low ones.
    audience_keys: Ints = np.zeros(1, np.int64)
    audience_counts: Floats = np.zeros(1, np.float32)
    item_shares: Floats = np.zeros(1, np.float32)  # of all pairs of a user and an item
    doubts: tuple[float, float] = (2.0, 12.0)  # users added to both the seen and the expected

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        each = [
            Signal(f"audience:{name}", PARTS, f"Users with the same {name!r} have it.")
            for name in layout.user_attributes
        ]
        meaning = "Users with this user's attributes have it."
        return [Signal("audience", ("lift", "newcomer"), meaning), *each] if each else []

    @classmethod
    def fit(cls, past: Past) -> "Audience":
        if past.audiences is None:
            return cls()
        events = past.events.where(past.is_target)
        pairs = distinct(events.users << ROW_BITS | events.items)
        users, items = pairs >> ROW_BITS, pairs & ALL_ITEMS
        audiences = past.audiences.reshape(len(past.audiences), -1)
        named, sizes = np.unique(audiences[np.unique(users)], return_counts=True)
        large, found = named[(sizes >= FEWEST_USERS) & (named > 0)], [np.zeros(1, np.int64)]
        for column in audiences.T:
            is_counted = np.isin(column, large)[users]
            high = column[users[is_counted]] << ROW_BITS
            found += [high | items[is_counted], high | ALL_ITEMS]
        keys, counts = np.unique(np.concatenate(found), return_counts=True)
        shares = np.bincount(items, minlength=past.items + 1) / max(len(items), 1)
        return cls(keys, counts.astype(np.float32), shares.astype(np.float32))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        keys, counts, rows = self.audience_keys, self.audience_counts, lineup.rows
        is_known = False
        for attribute in range(len(lineup.audiences)):
            audiences, parts = lineup.audiences[attribute], out[2 + attribute * len(PARTS) :]
            weight = 1 / max(int(np.count_nonzero(audiences)), 1)
            for audience in audiences:
                start = _place(keys, audience << ROW_BITS, 0, len(keys))
                stop = _place(keys, audience << ROW_BITS | ALL_ITEMS, start, len(keys))
                if not audience or start == stop:
                    continue
                is_known = True
                for c in range(len(rows)):
                    if rows[c] != UNKNOWN:
                        at = _place(keys, audience << ROW_BITS | rows[c], start, stop)
                        users = counts[at] if keys[at] & ALL_ITEMS == rows[c] else 0
                        expected = counts[stop] * self.item_shares[rows[c]]
                        for part in range(2):
                            doubt = self.doubts[part]
                            parts[part, c] += weight * math.log(
                                (users + doubt) / (expected + doubt)
                            )
                        parts[2, c] += weight * math.log1p(users)
            for c in range(len(rows)):
                out[0, c] += parts[0, c]
        if is_known and not len(lineup.history.rows):
            for c in range(len(rows)):
                out[1, c] = math.log1p(self.item_shares[rows[c]] * 1e4)


@kernel
def _place(keys: Ints, key: int, start: int, stop: int) -> int:
    """Return the first place from `start` to `stop` whose key is not below `key`."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if keys[middle] < key else (start, middle)
    return start
