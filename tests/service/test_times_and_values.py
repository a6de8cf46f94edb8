import math
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from nextrank.schema.times import read_time, read_times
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


def test_a_column_reads_as_its_values_do():
    rng, zone = random.Random(0), timezone(timedelta(hours=-5, minutes=-30))
    spellings = [
        datetime.isoformat,
        lambda moment: moment.astimezone(zone).isoformat(timespec="milliseconds"),
        lambda moment: f"{moment:%Y-%m-%dT%H:%M:%S}+0{rng.randrange(2)}:00",
        lambda moment: f"{moment:%Y-%m-%dT%H:%M:%S.%f}123Z",
        lambda moment: f"{moment:%Y-%m-%d %H:%M}",
        lambda moment: f"{moment:%Y-%m-%d}",
        lambda moment: f"{moment:%Y-%d-%m}",
        lambda moment: f"{moment:%Y%m%d}",
        lambda moment: moment.timestamp(),
        lambda moment: int(moment.timestamp()) * 1000 ** rng.randrange(6),
        lambda moment: rng.choice([None, True, math.nan, "", "NaT", "now"]),
    ]
    for _ in range(300):
        chosen = rng.sample(spellings, rng.choice([1, 1, 2]))
        moments = [
            datetime.fromtimestamp(rng.uniform(0, 4e9), UTC) for _ in range(rng.randrange(6))
        ]
        values = [rng.choice(chosen)(moment) for moment in moments]
        plain = np.array(list(map(read_time, values)), float)
        np.testing.assert_allclose(read_times(values), plain, rtol=0, atol=1e-6)


def test_a_column_with_a_slip_in_one_time_is_read_as_each_time_alone():
    rng = random.Random(0)
    layouts = ["2024-02-29T23:59:59.999Z", "1900-02-28 00:00", "0001-12-31", "2023-04-30T10:00+02"]
    for _ in range(3000):
        first = rng.choice(layouts)
        other = list(first)
        for at in rng.sample(range(len(other)), rng.randint(1, 2)):
            other[at] = rng.choice("00112345699:-\né")
        values = [first, "".join(other), first]
        plain = np.array(list(map(read_time, values)), float)
        np.testing.assert_allclose(read_times(values), plain, rtol=0, atol=1e-4, err_msg=values[1])


def test_what_is_no_attribute_is_left_out():
    kept = {"a": 0, "b": False, "c": 1.5, "d": "x"}
    missing = {"e": None, "f": "", "g": [], "h": {}, "i": [1], "j": math.inf, "k": 10**400}
    assert read_attributes(kept | missing | {"tags": ["x", ""]}) == kept | {"tags": ("x",)}
