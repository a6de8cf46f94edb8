"""Finds the rows of many ids at once, by their 64-bit fingerprints.

A dict misses the CPU's cache three times an id, one after another, and this table once. With a
million items, an unknown id passes for a known one about once in 10^13 lookups.
"""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from nextrank.numeric.arrays import Ints
from nextrank.numeric.compiled import compiled_brief, leaf
from nextrank.schema.items import NO_ROW


class IdIndex:
    def __init__(self, ids: Sequence[str]) -> None:
        self.rows = {item_id: row for row, item_id in enumerate(ids)}
        # Each slot holds a fingerprint and a row. At least half of the slots stay empty.
        self._table = np.full((2 ** (2 * len(ids)).bit_length(), 2), NO_ROW, np.int64)
        prints = _fingerprints(_joined(ids))
        self._tells_all_apart = len(prints) == len(ids) and _insert(self._table, prints)

    def find(self, ids: Sequence[str]) -> Ints:
        """Return the row of each id, or NO_ROW for an unknown one."""
        if self._tells_all_apart and len(rows := _find(self._table, _joined(ids))) == len(ids):
            return rows
        return np.fromiter(map(self.rows.get, ids, repeat(NO_ROW)), np.int64, len(ids))


def _joined(ids: Sequence[str]) -> bytes:
    return "\0".join(ids).encode("utf-8", "surrogatepass")


@compiled_brief
def _fingerprints(text: bytes) -> Ints:
    """Return each NUL-separated part's FNV-1a hash. No ids, or a NUL in one, gives too many."""
    basis, separators = -0x340D631B7BDDDCDB, 0
    for at in range(len(text)):
        separators += not text[at]
    prints, part, value = np.empty(separators + 1, np.int64), 0, basis
    for at in range(len(text)):
        if text[at]:
            value = (value ^ text[at]) * 0x100000001B3
        else:
            prints[part], part, value = value, part + 1, basis
    prints[part] = value
    return prints


@leaf
def _slot(table: Ints, fingerprint: int) -> int:
    """Return the slot that holds the fingerprint, or else the empty slot where it would go."""
    slot = (fingerprint ^ (fingerprint >> 32)) & (len(table) - 1)
    while table[slot, 0] != fingerprint and table[slot, 1] != NO_ROW:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@compiled_brief
def _insert(table: Ints, prints: Ints) -> bool:
    for row in range(len(prints)):
        slot = _slot(table, prints[row])
        if table[slot, 1] != NO_ROW:
            return False
        table[slot, 0], table[slot, 1] = prints[row], row
    return True


@compiled_brief
def _find(table: Ints, text: bytes) -> Ints:
    prints = _fingerprints(text)
    rows = np.empty(len(prints), np.int64)
    for place in range(len(prints)):
        rows[place] = table[_slot(table, prints[place]), 1]
    return rows
