"""Decides which of a user's events form a basket, and in what order a basket's events stand.

Models take events at one time as a basket. An order's lines are therefore given one time.
"""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Ints, Times

Hashes = NDArray[np.uint64]
NO_ORDER = -1
MICROSECOND = 1e-6


def basket_times(users: Ints, times: Times, orders: Ints) -> Times:
    """Return the time of each event's basket. Events must be sorted by user, then by time.

    An order's lines take the time of its first. Of a user's orders at one time, all but the last
    move back by microseconds, so that they stay apart. `orders` are ranks, or NO_ORDER.
    """
    lines = np.flatnonzero((orders != NO_ORDER) & ~np.isnan(times))
    pairs = users[lines] << 32 | orders[lines]
    pairs, firsts, order_of = np.unique(pairs, return_index=True, return_inverse=True)
    starts = times[lines[firsts]]
    by_start = np.lexsort((starts, pairs >> 32))
    is_last = np.ones(len(pairs), np.bool_)
    is_last[:-1] = (np.diff(starts[by_start]) != 0) | (np.diff(pairs[by_start] >> 32) != 0)
    lasts, places = np.flatnonzero(is_last), np.arange(len(pairs))
    starts[by_start] -= (lasts[lasts.searchsorted(places)] - places) * MICROSECOND
    settled = times.copy()
    settled[lines] = starts[order_of]
    return settled


def tie_hashes(users: Hashes, items: Hashes, nanoseconds: Ints) -> Hashes:
    """Return what orders the events of one user and time, so that no two baskets sort alike."""
    return _mix(users ^ items ^ _mix(nanoseconds.view(np.uint64)))


def hash_ids(ids: Sequence[str], role: str, seed: int) -> Hashes:
    """Hash ids in a way that no library's upgrade can change, as held-out items depend on it."""
    digests = [blake2b(f"{role} {seed} {name}".encode(), digest_size=8).digest() for name in ids]
    return np.frombuffer(b"".join(digests), "<u8")


def _mix(values: Hashes) -> Hashes:
    """Apply SplitMix64's finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
