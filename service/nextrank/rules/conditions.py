"""Which values meet a condition. Candidates and the whole catalog are tested by the same code."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from types import NoneType

import numpy as np

from nextrank.errors import RequestError
from nextrank.numeric.arrays import Bools
from nextrank.rules.model import Condition, Scalar
from nextrank.schema.items import Value

Values = Sequence[Value | None]
COMPARISONS = {"lt": np.less, "lte": np.less_equal, "gt": np.greater, "gte": np.greater_equal}
NUMBER, TEXT, BOOLEAN = "numbers", "text", "true or false"
KINDS: dict[type, str] = {int: NUMBER, float: NUMBER, str: TEXT, tuple: TEXT, bool: BOOLEAN}
NUMERIC = {int, float, NoneType}


def meeting(condition: Condition, values: Values, types: set[type]) -> Bools:
    """`types` holds the type of every value. Most attributes have one, which needs no branches."""
    operator, operand = condition.operator, condition.operand
    if operator in COMPARISONS:
        if not types <= NUMERIC:
            values = [value if type(value) in NUMERIC else math.nan for value in values]
        met: Bools = COMPARISONS[operator](np.array(values, np.float64), np.array(operand))
        return met
    if not isinstance(operand, frozenset):
        return np.array([(value is not None) == operand for value in values], np.bool_)
    if types.isdisjoint((tuple, bool)):
        held = bytes(map(operand.__contains__, values))
    elif types <= {bool, NoneType}:
        held = bytes(
            map({each for each in (True, False) if (each,) in operand}.__contains__, values)
        )
    else:
        held = bytes(
            [
                not operand.isdisjoint(value)
                if type(value) is tuple
                else ((value,) if type(value) is bool else value) in operand
                for value in values
            ]
        )
    met = np.frombuffer(held, np.bool_)
    return met.copy() if operator == "in" else ~met


def comparable(operands: Iterable[Scalar]) -> frozenset[type]:
    return _comparable(frozenset(map(type, operands)))


@cache
def _comparable(types: frozenset[type]) -> frozenset[type]:
    kinds = {KINDS[held] for held in types}
    return frozenset(held for held, kind in KINDS.items() if kind in kinds)


def refuse_mismatch(condition: Condition, types: set[type]) -> None:
    """A condition on a kind of value that the attribute never has is a mistake in the rule."""
    if condition.compares and condition.compares.isdisjoint(types) and types - {NoneType}:
        raise RequestError(
            f"`{condition.written_at}` compares with {_kinds(condition.compares)}, but the items' "
            f"`{condition.attribute}` holds {_kinds(types)}."
        )


def _kinds(types: Iterable[type]) -> str:
    return " and ".join(sorted({KINDS[held] for held in types if held is not NoneType}))
