import math

import pytest

from nextrank.schema.times import read_time
from nextrank.schema.values import read_attributes

MOMENT = 1714555800


@pytest.mark.parametrize(
    "spelling",
    [
        *(MOMENT * 1000**power for power in range(4)),
        float(MOMENT),
        f"{MOMENT}",
        f"{MOMENT}000.0",
        "2024-05-01T09:30:00Z",
        "2024-05-01t09:30:00z",
        " 2024-05-01 09:30 ",
        "2024-05-01 09:30:00 UTC",
        "2024-05-01T11:30:00.000000000+02:00",
    ],
)
def test_every_spelling_of_a_moment_is_one_number(spelling):
    assert read_time(spelling) == MOMENT


@pytest.mark.parametrize("value", ["", "soon", "01/05/2024", None, True, math.nan, 10**400, []])
def test_anything_else_is_no_time(value):
    assert read_time(value) is None


def test_what_is_no_attribute_is_left_out():
    kept = {"a": 0, "b": False, "c": 1.5, "d": "x"}
    missing = {"e": None, "f": "", "g": [], "h": {}, "i": [1], "j": math.inf, "k": 10**400}
    assert read_attributes(kept | missing | {"tags": ["x", ""]}) == kept | {"tags": ("x",)}
