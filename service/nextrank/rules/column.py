"""One attribute of the whole catalog, with each distinct value stored once."""

from collections.abc import Hashable
from types import NoneType

import numpy as np

from nextrank.arrays import Bools, Ints
from nextrank.rules.conditions import meeting
from nextrank.rules.model import Condition
from nextrank.schema.items import Value

MISSING = 0
SPARE_VALUES = 1000


class Column:
    def __init__(self, size: int) -> None:
        # The last code always stays MISSING, for NO_ROW and for slots past the end.
        self._codes = np.zeros(size + 1, np.int32)
        self._values: list[Value | None] = [None]
        self._code_of: dict[Hashable, int] = {}
        self.types: set[type] = {NoneType}

    def put(self, slot: int, value: Value) -> None:
        if slot >= len(self._codes) - 1:
            self._codes = np.pad(self._codes, (0, slot + slot // 8 + 2 - len(self._codes)))
        code = self._codes[slot] = self._code_of.setdefault(_key(value), len(self._values))
        if code == len(self._values):
            self._values.append(value)
            self.types.add(type(value))
            if code > 2 * len(self._codes) + SPARE_VALUES:
                self._forget_unused()

    def clear(self, slots: Ints) -> None:
        self._codes[slots[slots < len(self._codes)]] = MISSING

    def values(self, rows: Ints) -> list[Value | None]:
        return list(map(self._values.__getitem__, self._codes[rows].tolist()))

    def meeting(self, condition: Condition, size: int) -> Bools:
        by_code = meeting(condition, self._values, self.types)
        met = by_code.take(self._codes[:size])
        if len(met) < size:
            met = np.append(met, np.full(size - len(met), by_code[MISSING]))
        return met

    def _forget_unused(self) -> None:
        """Otherwise a live stock count or a timestamp would grow the column for ever."""
        used, codes = np.unique(self._codes, return_inverse=True)
        self._codes = codes.astype(np.int32)
        self._values = [self._values[code] for code in used.tolist()]
        self._code_of = {_key(value): code for code, value in enumerate(self._values)}


def _key(value: Value | None) -> Hashable:
    return (value,) if type(value) is bool else value
