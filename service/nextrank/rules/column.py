"""One attribute: of the whole catalog, with each distinct value stored once, or of some items."""

from collections.abc import Hashable, Sequence
from copy import copy
from types import NoneType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Bools, Ints
from nextrank.rules.conditions import Values, meeting
from nextrank.rules.model import Condition
from nextrank.schema.items import Value

MISSING = 0
SPARE_VALUES = 1000
FEW_VALUES = 1000  # up to this, it pays to work on a column's values and not on a request's
CACHED_VERDICTS = 64

Codes = NDArray[np.int32]


class Cells(NamedTuple):
    values: Values
    types: set[type]  # of `values`
    codes: Codes | None = None  # each item's place in `values`; None: they are by item
    verdicts: dict[Condition, Bools] | None = None  # a column's cache of what its values meet

    @classmethod
    def of(cls, values: Values) -> "Cells":
        return cls(values, set(map(type, values)))

    def by_item(self) -> list[Value | None]:
        if self.codes is None:
            return list(self.values)
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def meeting(self, condition: Condition) -> Bools:
        values, types, codes, verdicts = self
        if codes is None or verdicts is None or len(values) > max(len(codes), FEW_VALUES):
            return meeting(condition, self.by_item(), types)
        if (met := verdicts.get(condition)) is None:
            if len(verdicts) >= CACHED_VERDICTS:
                verdicts.clear()
            met = verdicts[condition] = meeting(condition, values, types)
        return met.take(codes)

    def all_missing(self) -> bool:
        return self.types <= {NoneType} if self.codes is None else not any(self.codes.data)


class AttributeColumn:
    def __init__(self, size: int) -> None:
        # The last code always stays MISSING, since NO_ROW reads it.
        self._codes = np.zeros(size + 1, np.int32)
        self._values: list[Value | None] = [None]
        self._code_of: dict[Hashable, int] = {}
        self._verdicts: dict[Condition, Bools] = {}
        self.types: set[type] = {NoneType}

    def with_values(self, slots: Ints, values: Sequence[Value | None]) -> "AttributeColumn":
        """Return a column with these values. This one stays as it is, for requests that use it."""
        codes = self._codes.take(slots, mode="clip").tolist()
        changes = [
            (slot, value)
            for slot, code, value in zip(slots.tolist(), codes, values, strict=True)
            if code != (MISSING if value is None else self._code_of.get(_key(value)))
        ]
        if not changes:
            return self
        other = copy(self)
        other._codes, other._values = self._codes.copy(), self._values.copy()
        other._code_of, other.types = self._code_of.copy(), self.types.copy()
        for slot, value in changes:
            if value is None:
                other._codes[slot] = MISSING
            else:
                other.put(slot, value)
        return other

    def put(self, slot: int, value: Value) -> None:
        if slot >= len(self._codes) - 1:
            self._codes = np.pad(self._codes, (0, slot + slot // 8 + 2 - len(self._codes)))
        code = self._codes[slot] = self._code_of.setdefault(_key(value), len(self._values))
        if code == len(self._values):
            self._values.append(value)
            self.types.add(type(value))
            self._verdicts = {}
            if code > 2 * len(self._codes) + SPARE_VALUES:
                self._forget_unused()

    def at(self, rows: Ints) -> Cells:
        return Cells(self._values, self.types, self._codes.take(rows), self._verdicts)

    def first(self, size: int) -> Cells:
        codes = self._codes[:size]
        if len(codes) < size:
            codes = np.pad(codes, (0, size - len(codes)))
        return Cells(self._values, self.types, codes, self._verdicts)

    def _forget_unused(self) -> None:
        """Otherwise a live stock count or a timestamp would grow the column for ever."""
        used, codes = np.unique(self._codes, return_inverse=True)
        self._codes = codes.astype(np.int32)
        self._values = [self._values[code] for code in used.tolist()]
        self._code_of = {_key(value): code for code, value in enumerate(self._values)}


def _key(value: Value | None) -> Hashable:
    return (value,) if type(value) is bool else value
