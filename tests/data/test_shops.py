"""Files as shops' own tools write them: guests, money, orders, Segment, Snowplow and Magento."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextrank.data.events import read_events
from nextrank.data.items import read_items
from nextrank.data.numbers import read_numbers
from nextrank.data.options import EventOptions, ReadOptions
from nextrank.data.sources import read_sources
from nextrank.data.summary import as_frame
from nextrank.errors import DataError
from nextrank.schema.pasts import Pasts
from nextrank.schema.values import read_number
from tests.support.logs import sequences


@pytest.fixture
def read(save, notes):
    def read(rows, **options):
        return read_events(save(rows.replace(" / ", "\n")), EventOptions(**options), notes.append)

    return read


def people(log):
    keys, events = log.by_person()
    ids = np.split(np.array(log.item_ids)[events.items], events.offsets[1:-1])
    return {key.strip(): "".join(own) for key, own in zip(keys, ids, strict=True)}


@pytest.mark.parametrize(
    "header", ["user_id,user_pseudo_id", "customer,session_id", "user_id,visitor_id"]
)
def test_guests_are_kept_apart_and_join_their_users(read, header):
    rows = f"{header},item,time / ,50,a,1 / 1,50,,2 / 1,,b,3 / (not set),1,c,4 / ,,d,5"
    assert people(read(rows)) == {"1": "ab", "visitor 1": "c"}
    assert people(read(rows, anonymous_column="none", user_column="1")) == {"1": "b"}


def test_a_session_that_stands_in_is_never_the_customer_of_that_number(read, notes):
    log = read("user_id,session_id,item / 1,50,a / ,1,b / ,2,c", user_column="user_id,session_id")
    assert people(log) == {"1": "a", "visitor 1": "b", "2": "c"}
    assert "--anonymous-column" in notes[0]


def test_without_times_the_rows_order_says_who_had_logged_in(read):
    rows = "user,anonymous_id,item / ,v,a / ann,v,b / ,v,c / bo,v,d / ,v,e"
    assert people(read(rows)) == {"ann": "abc", "bo": "de"}


def test_a_file_of_visitors_alone_answers_to_either_id(read):
    pasts = Pasts(read("anonymous_id,item,time / v,a,1"))
    assert pasts.before("v", None, None).ids == pasts.before(None, "v", None).ids == ["a"]


def test_money_is_the_lines_or_quantity_times_a_price(save, notes):
    rows = 'user;item;time;qty;price;line_total\nu;a;1;2;"1,50";\nu;b;2;2;9;"17,00 €"\nu;c;3;3;;\n'
    rows += "u;a;4;-1;1,50;\nu;b;5;1;;-3\nu;c;6;1;;1e99\n"
    items = pl.DataFrame({"id": ["c"], "title": ["C"], "Price": [4]})
    log = read_sources(save(rows), items, report=notes.append).log
    np.testing.assert_equal(log.amounts, [[2, 3], [2, 17], [3, 12], [1, 1.5], [1, np.nan], [1, 4]])
    assert sum("left out" in note for note in notes) == 2


@pytest.mark.parametrize("times", [("5", "5", "9", "7"), None])
def test_an_order_is_a_basket(read, times):
    rows = [f"u,{line}" for line in ("a,o1", "b,o2", "c,o1", "d,0")]
    lines = [f"{row},{time}" for row, time in zip(rows, times, strict=True)] if times else rows
    log = read(" / ".join(["user,item,order_id" + ",time" * bool(times), *lines]))
    events, served = log.by_person()[1], Pasts(log).before("u", None, None)
    assert (events.baskets.tolist(), sorted(served.ids[:2]), served.ids[2:]) == (
        [0, 0, 1, 2],
        ["a", "c"],
        ["b", "d"],
    )
    assert served.times.tolist() == events.times.tolist()


def test_types_have_one_spelling(read):
    log = read("user,item,type / u,a,purchase / u,b,Purchase / u,c,purchase / u,d,add-to-cart")
    assert log.type_names == ("add-to-cart", "purchase")


MESSAGES = [
    {"type": "page", "anonymousId": "v"},
    {
        "type": "track",
        "anonymousId": "v",
        "event": "Product Viewed",
        "properties": {"product_id": "a"},
    },
    {"type": "identify", "anonymousId": "v", "userId": "ann", "traits": {"country": "DE"}},
    {
        "type": "track",
        "userId": "ann",
        "event": "Order Completed",
        "properties": {"order_id": 1, "products": [{"product_id": "b", "price": 2, "quantity": 3}]},
    },
    {"type": "track", "userId": "ann", "event": "Order Refunded", "properties": {"order_id": 1}},
]


@pytest.mark.parametrize("form", ["lines", "array", "folder", "table"])
def test_a_segment_export_needs_no_flags(tmp_path, form):
    sent = [
        m | {"messageId": f"m{n}", "timestamp": f"2024-05-0{n + 1}T09:00:00Z"}
        for n, m in enumerate(MESSAGES)
    ]
    path, lines = tmp_path / "export", [json.dumps(message) + "\n" for message in sent + sent[:2]]
    if form == "folder":
        path.mkdir()
        for number, line in enumerate(lines):
            (path / f"{number}.gz").write_bytes(gzip.compress(line.encode()))
    elif form == "table":
        rows = [
            {k: json.dumps(v) if isinstance(v, dict) else v for k, v in m.items()} for m in sent
        ]
        pl.DataFrame(rows).write_csv(path)
    else:
        path.write_text("".join(lines) if form == "lines" else json.dumps(sent))
    sources = read_sources(path, report=print)
    assert (people(sources.log), sources.users) == ({"ann": "abb"}, {"ann": {"country": "DE"}})
    found = as_frame(sources.log, with_details=True).drop_nulls("item_id").sort("time")
    assert found.select("type", "value").rows() == [("view", None), ("purchase", 6), ("return", 6)]
    options = EventOptions(event_types="Order Completed,view", where="timestamp<2024-05-03")
    assert people(read_events(path, options, print)) == {"visitor v": "a"}


def test_a_users_file_gives_attributes_and_logins(save):
    events = save("user_id,anonymous_id,item,time\n,v,a,1\nbo,,b,2\n")
    users = save("Customer ID,anonymous_id,Country,age\nann,v,NO,31\nbo,,DE,\n", "users.csv")
    sources = read_sources(events, users=users, options=ReadOptions(user_attributes="country"))
    assert sources.users == {"ann": {"Country": "NO", "age": 31}, "bo": {"Country": "DE"}}
    assert people(sources.log) == {"ann": "a", "bo": "b"}
    assert Pasts(sources.log).before("ann", None, 2).ids == []
    with pytest.raises(DataError, match="names 'city', but the users have"):
        read_sources(events, users=users, options=ReadOptions(user_attributes="city"))
    with pytest.raises(DataError, match="No user of the events file"):
        read_sources(events, users=save("id,age\n1,2\n", "other.csv"))


def test_snowplows_times_are_found(read):
    rows = "domain_userid,sku,collector_tstamp,derived_tstamp,derived_tstamp_date"
    rows += " / d,b,2024-03-01 10:00:01,2024-03-01 09:30:00,2024-03-01"
    rows += " / d,a,2024-03-01 10:00:02,2024-03-01 09:00:00,2024-03-01"
    assert sequences(read(rows)) == {"d": ["a", "b"]}


def test_a_list_of_products_in_a_cell_gives_an_event_each(read):
    cell = json.dumps([{"id": "a", "quantity": 2, "price": 3}, {"id": "b"}]).replace('"', '""')
    log = read(
        f'user,time,value,products / u,1,99,"{cell}"', item_column="products.id", ties="file"
    )
    assert sequences(log) == {"u": ["a", "b"]}
    np.testing.assert_equal(log.amounts, [[2, 6], [np.nan, np.nan]])


def test_magentos_store_views_and_category_paths(save):
    rows = "sku,store_view_code,name,categories,price\nT1,de,Tasche,,24\nT1,,Tote,"
    rows += '"Default Category/Bags/Totes,Default Category/Sale & More",20\n'
    rows += 'T2,de,Kappe,"Audio/Video\nSale",\n'
    found = {
        key: (*item.text[:3:2], dict(item.attributes))
        for key, item in read_items(save(rows)).items()
    }
    assert found["T1"] == ("Tote", ("Bags", "Totes", "Sale & More"), {"price": 20})
    assert found["T2"][:2] == ("Kappe", ("Audio/Video", "Sale"))
    items = read_items(save("id,name,category\n1,A,Shop/Bags/Totes\n2,B,Shop/Hats\n"))
    assert [item.text.categories for item in items.values()] == [("Bags", "Totes"), ("Hats",)]


def test_inspect_escapes_what_the_terminal_cannot_show(save):
    command = [sys.executable, "-m", "nextrank", "inspect", "--items", save("sku,name\nA,緑茶\n")]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u7dd1\u8336" in output


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"0129.,-() $€e'", "000", "EUR", "kr"]), max_size=7).map("".join))
def test_one_value_reads_as_a_column_of_it_does(text):
    assert read_number(text) == read_numbers(pl.Series([text.strip()]))[0]
