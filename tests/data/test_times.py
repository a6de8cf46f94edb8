from datetime import UTC, datetime

import pytest

from nextrank.data.events import read_events
from nextrank.data.options import EventOptions
from nextrank.errors import DataError
from tests.support.logs import sequences

INSTANT = int(datetime(2024, 1, 31, 15, 4, tzinfo=UTC).timestamp())
SPELLINGS = [
    "1706713440",
    "1706713440.0",
    "1706713440000",
    "1.70671344e12",
    "1706713440000000",
    "1706713440000000000",
    "2024-01-31T15:04:00",
    "2024-01-31 15:04",
    "2024-01-31T15:04:00.000Z",
    "2024-01-31 15:04:00 UTC",
    "2024-01-31T20:34:00+05:30",
    "2024-01-31 10:04:00 -0500",
    "2024-01-31 16:04:00+01",
    "2024/01/31 15:04",
    "31 Jan 2024 15:04",
    "January 31, 2024 3:04 PM",
    "31.01.2024 15:04",
    "31-Jan-24 15:04",
    "31 Jan 2024, 15:04",
    "31/Jan/2024:16:04:00 +0100",
    "20240131T150400Z",
    "Wed, 31 Jan 2024 15:04:00 GMT",
    "Wed Jan 31 07:04:00 -0800 2024",
    "Wed Jan 31 07:04:00 PST 2024",
    "Wed Jan 31 2024 07:04:00 GMT-0800 (Pacific Standard Time)",
    "2024-01-31 07:04:00 -0800 PST",
    "2024-01-31 15:04:00 +0000 UTC",
    "2024-01-31T16:04:00+01:00[Europe/Paris]",
    "1,706,713,440",
]


@pytest.fixture
def read(save, notes):
    def read(*times, **options):
        rows = "".join(f'u,{item},"{time}"\n' for item, time in enumerate(times))
        return read_events(save("user,item,time\n" + rows), EventOptions(**options), notes.append)

    return read


@pytest.mark.parametrize(
    "spelling",
    [*SPELLINGS, "1/31/2024 3:04:00 pm", "1/31/24 15:04", "20240131150400", "45322.62777778"],
)
def test_every_spelling_is_the_same_instant(read, spelling):
    assert read(spelling).times.tolist() == [INSTANT]


def test_spellings_can_mix_in_one_column(read):
    assert read(*SPELLINGS).times.tolist() == [INSTANT] * len(SPELLINGS)
    assert read("1706713440", "1706713440000").times.tolist() == [INSTANT] * 2


def test_fractions_of_a_second_are_exact(read):
    spellings = ("1706713440.557", "1706713440557", "2024-01-31T15:04:00.557")
    assert read(*spellings).times.tolist() == [INSTANT + 0.557] * 3


def test_a_rare_spelling_is_found_among_many(read, notes):
    times = ["2024-01-31"] * 1000
    times[501] = "2024-01-30T10:00:00Z"
    assert (sequences(read(*times))["u"][0], notes) == ("501", [])


@pytest.mark.parametrize(
    "rising",
    [
        ("-5", "0", "9", "10"),
        ("0", "1706713440", "1706713441000"),
        ("45321.25", "45321.5", "45322"),
        ("20231231", "20240101"),
        ("20231231235959", "20240101000000"),
        ("5", "2000000000", "20000000000"),
        ("1752000000000000001", "1752000000000000002"),
        ("02/01/2024", "13/01/2024", "01/02/2024"),
        ("01/02/2024", "01/13/2024", "02/01/2024"),
        ("01/01/2024", "02/02/2024"),
    ],
)
def test_order_is_kept(read, rising):
    log = read(*reversed(rising), ties="file")
    assert sequences(log)["u"] == [str(item) for item in reversed(range(len(rising)))]


def test_day_or_month_first_is_never_guessed(read):
    times = ("01/02/2024 10:00", "02/01/2024 10:00")
    with pytest.raises(DataError, match=r"line 2.*--date-format '%d/%m/%Y' or"):
        read(*times)
    assert sequences(read(*times, date_format="%d/%m/%Y"))["u"] == ["1", "0"]
    assert sequences(read(*times, date_format="%m/%d/%Y %H:%M"))["u"] == ["0", "1"]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["13/01/2024", "01/13/2024"], {}, "line 2 has the day first, but .* line 3 the month"),
        (["24/01/31"], {}, "'24/01/31' on line 2.*--date-format"),
        (["2024-01-31"] * 9 + ["last week"] * 4, {}, "4 of 13 values"),
        (["1.70671E+09", "1.70672E+09"], {}, "a spreadsheet has rounded the times"),
        (["18:00", "9:30"], {}, "only the time of day"),
        (["2024-01-31"], {"date_format": "DD/MM/YYYY"}, "--date-format"),
        (["2024-01-31 10"], {"date_format": "%Y-%m-%d %H"}, "cannot be used"),
    ],
)
def test_unreadable_columns_are_refused(read, times, options, message):
    with pytest.raises(DataError, match=message):
        read(*times, **options)


@pytest.mark.parametrize(
    "stray",
    [
        "0001-01-01",
        "9999-12-31",
        "0000-00-00",
        "20240131",
        "NaN",
        "March 2024",
        "18:00",
        "2024-01-31 10:00 IST",
    ],
)
def test_placeholders_among_dates_are_skipped(read, notes, stray):
    assert sequences(read("2024-01-31", stray, "2024-01-30"))["u"] == ["2", "0"]
    assert notes[0].endswith("line 3")


def test_date_and_time_of_day_in_two_columns_are_joined(save):
    log = read_events(save("user,item,Date,Time\nu,b,2024-01-31,15:04\nu,a,2024-01-31,9:30\n"))
    assert (sequences(log)["u"], log.times[1]) == (["a", "b"], INSTANT)


def test_an_empty_time_of_day_leaves_the_date(save):
    log = read_events(save("user,item,date,time\nu,b,2024-01-31,\nu,a,2024-01-30,\n"))
    assert sequences(log)["u"] == ["a", "b"]
