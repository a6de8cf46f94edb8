"""Which columns and rows become events, and what is said about them."""

import pytest

from nextrank.data.events import read_events
from nextrank.data.options import EventOptions
from nextrank.errors import DataError
from nextrank.schema.event_types import is_return
from tests.support.logs import sequences


@pytest.fixture
def read(save, notes):
    def read(text, **options):
        return read_events(save(text.replace(" / ", "\n")), EventOptions(**options), notes.append)

    return read


def types(log):
    return [log.type_names[kind] for kind in log.types]


@pytest.mark.parametrize(
    ("columns", "later", "earlier", "choice"),
    [
        (
            "date,hourmin,time_ms",
            "20220413,1800,1649872800000",
            "20220413,900,1649840400000",
            "time 'time_ms'",
        ),
        (
            "date,logged_at",
            "2024-01-13,2024-01-13 18:00",
            "2024-01-13,2024-01-13 09:00",
            "time 'logged_at'",
        ),
        (
            "date,created_at",
            "2024-01-13,2024-01-13 18:00",
            "2024-01-13,2024-01-13 09:00",
            "time 'created_at'",
        ),
        (
            "date,shipped_at",
            "2024-01-14,2024-02-01 08:00",
            "2024-01-13,2024-02-02 09:00",
            "time 'date';",
        ),
        ("date,watch_time", "2024-01-14,00:01:00", "2024-01-13,00:09:00", "time 'date';"),
        ("event_date,event_time", "20240114,090000", "20240113,180000", "clock 'event_time'"),
        ("event_date,event_time", "20240114,90000", "20240113,180000", "clock 'event_time'"),
        (
            "event_date,event_time",
            "2024-01-13,18:00:00",
            "2024-01-13,09:00:00",
            "clock 'event_time'",
        ),
        (
            "InvoiceDate,InvoiceTime",
            "13/01/2024,1:00 PM",
            "13/01/2024,9:00 AM",
            "clock 'InvoiceTime'",
        ),
        ("date,hour", "2024-01-13 00:00:00,18", "2024-01-13 00:00:00,9", "clock 'hour'"),
        ("timestamp,date", ",2024-01-14", ",2024-01-13", "time 'date'"),
    ],
)
def test_the_time_is_the_column_that_orders_the_events(
    read, notes, columns, later, earlier, choice
):
    log = read(f"user,item,{columns} / u,b,{later} / u,a,{earlier}", ties="file")
    assert sequences(log) == {"u": ["a", "b"]}
    assert choice in notes.choice


def test_a_flag_joins_any_date_and_clock(read):
    log = read("user,item,d,t / u,b,2024-01-13,1800 / u,a,2024-01-13,930", time_column="d,t")
    assert log.times.tolist() == [1705138200, 1705168800]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,event_time / u,a,180000 / u,b,090000", "only the time of day"),
        ("user,item,date,created_at / u,a,2024-01-13,2020-05-05 10:00", "'date', 'created_at'"),
        (
            "user,item,ts,date / u,a,1700000001,2023-01-13 / u,b,1700000001,2023-01-14",
            "'ts', 'date'",
        ),
        ("user,item,when / u,a,2024-01-13", "'when' may hold the events' times"),
        ("session_id,item,kunde_id / s,a,k / t,a,k / v,a,l", "'session_id', or 'kunde_id'"),
    ],
)
def test_a_doubt_stops_the_reading_and_names_the_columns(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_a_person_comes_before_a_session_and_the_choice_is_printed(read, notes):
    assert read("contentId,personId,sessionId / a,u,s / b,u,t").user_ids == ["u"]
    assert notes.choice.endswith("user 'personId', item 'contentId'; passed over 'sessionId'")
    both = "item,userId,anonymousId / a,u,x / b,,y"
    assert read(both, user_column="userId,anonymousId").user_ids == ["u", "y"]


def test_doubled_rows_count_once(read, notes):
    rows = "u,a,1700000001,view / u,a,1700000001000,view / u,a,1700000001,buy / u,a,1700000002,"
    assert types(read(f"user,item,time,action / {rows}", ties="file")) == ["view", "buy", ""]
    assert "skipped 1 row repeating a user, item and time" in notes[0]


def test_without_times_a_repeated_row_is_a_second_click_unless_all_are_doubled(read):
    rows = ["u,a", "v,a", "u,a", "u,b", "u,a"]
    expected = {"u": ["a", "a", "b", "a"], "v": ["a"]}
    assert sequences(read(" / ".join(["user,item", *rows]))) == expected
    assert sequences(read(" / ".join(["user,item", *(f"{r} / {r}" for r in rows)]))) == expected


def test_a_negative_quantity_is_a_return(read, notes):
    text = "user,item,event,qty / u,a,buy,2 / u,a,buy,-2 / u,b,Order Cancelled,-1 / u,c,buy,(1)"
    assert types(read(text)) == ["buy", "return", "Order Cancelled", "return"]
    assert "taking 3 events of type 'Order Cancelled', 'return' as returns" in notes[-1]
    assert sequences(read(text, event_types="buy")) == {"u": ["a"]}
    assert read(text, quantity_column="none", event_column="none").types is None


def test_types_that_undo_a_purchase():
    assert all(map(is_return, ["return", "CANCEL", "itemReturned", "refund_issued", "canceled"]))
    assert not any(map(is_return, ["purchase", "returning_visitor", "return_visit", ""]))


@pytest.mark.parametrize("future", ["2099-01-01", "4070908800"])
def test_an_event_in_the_future_is_skipped(read, notes, future):
    assert sequences(read(f"user,item,time / u,a,1700000000 / u,b,{future} / u,c,1700000001")) == {
        "u": ["a", "c"]
    }
    assert f"dated in the future, such as '{future}' on line 3" in notes[0]


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ([*(f"0,{n},{n}" for n in range(30)), "u,a,1"], "user '0' has 97% of the events"),
        (["u,a,1700000000", "u,b,1700000000"], "all times of each user are equal"),
        (["u,a,2090-01-01", "u,b,2090-01-02"], "2 times lie in the future"),
        (["u,a,0", "u,b,1700000000", "u,c,1700000001"], "the time of 1 event is 0"),
        (["u,a,1", "u,b,2"], "its numbers only order the events"),
    ],
)
def test_an_odd_log_gets_a_warning(read, notes, rows, warning):
    read(" / ".join(["user,item,time", *rows]))
    assert warning in " ".join(notes)


ORDERS = (
    "user,item,date,Country,price / test1,a,2024-01-13,UK,$5 / u,b,2024-01-14,ie,10 / "
    'u,c,2024-01-15,,"1,000.50" / u,d,2024-01-16,"Korea, South",'
)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("country=UK,IE", "ab"),
        ("country != uk", "bcd"),
        ("country=Korea, South", "d"),
        ("country!=", "abd"),
        ("user!=test*", "bcd"),
        ("price>=10", "bc"),
        (["date<2024-01-16", "price>5"], "bc"),
    ],
)
def test_where_keeps_rows_by_a_value(read, where, kept):
    assert read(ORDERS, where=where).item_ids == list(kept)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("price", "is not a column, one of"),
        ("land=UK", "--where names 'land', but the columns are"),
        ("country=FR", "keeps none of its 4 events"),
        ("price<cheap", "needs a number"),
    ],
)
def test_a_bad_condition_is_named(read, where, message):
    with pytest.raises(DataError, match=message):
        read(ORDERS, where=where)
