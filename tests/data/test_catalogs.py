"""Attributes, and files in which an item has several rows."""

import json

import pytest

from nextrank.data.items import read_items
from nextrank.data.options import ItemOptions, ReadOptions
from nextrank.data.sources import attributes_named, read_sources
from nextrank.errors import DataError
from nextrank.schema.items import ItemText
from tests.support.logs import read_texts


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["3", "", "n/a", "NULL"], [3, None, None, None], ""),
        (["$1,299.00", "€ 5", "(2.50)", "\uff17"], [1299.0, 5.0, -2.5, 7.0], ""),
        (["1.299,50 EUR", "4,5", "2.000"], [1299.5, 4.5, 2000.0], ""),
        (["1,299", "4"], [1299, 4], "'1,299' is read as 1299"),
        (["1.500", "4"], [1.5, 4.0], "'1.500' is read as 1.5"),
        (["1", "2", "ask"], [1, 2, None], "mixes 2 numbers with 1 other value, such as 'ask'"),
        (["8", "S", "M"], ["8", "S", "M"], "so all are text"),
        (["02134", "10001"], ["02134", "10001"], ""),
        (["TRUE", "no", ""], [True, False, None], ""),
        (["F", "M"], ["F", "M"], ""),
        (["red|blue", "red"], [("red", "blue"), ("red",)], ""),
        (["['a' 'b']", "c", "[]", "{d,e}"], [("a", "b"), ("c",), None, ("d", "e")], ""),
    ],
)
def test_a_column_has_one_type(save, notes, cells, values, note):
    rows = "".join(f'{number};t;"{cell}"\n' for number, cell in enumerate(cells))
    items = read_items(save("id;title;x\n" + rows), report=notes.append)
    assert repr([item.attributes.get("x") for item in items.values()]) == repr(values)
    assert note in notes[0] if note else notes == []


def test_one_column_shows_what_a_point_means_in_another(save):
    items = read_items(save("id;title;price;stock\n1;t;19,99;1.500\n"))
    assert items["1"].attributes == {"price": 19.99, "stock": 1500}


def test_json_keeps_its_types_and_nested_names(save):
    fields = {"size": "8", "stock": 3, "sale": False, "colours": ["red"]}
    record = {"id": 1, "title": "t", "price": "19.90", "maker": {"city": "Oslo"}, **fields}
    (item,) = read_items(save(json.dumps(record), "items.jsonl")).values()
    assert item.attributes == fields | {"price": 19.9, "maker.city": "Oslo", "colours": ("red",)}


def test_attributes_names_bulky_columns_and_no_others(save):
    events = save("user,item\nu,1\n", "events.csv")
    path = save(f"id,title,category,Brand,link,story\n1,t,c,Acme,https://a.example,{'x' * 200}\n")
    assert read_items(path)["1"].attributes == {"Brand": "Acme"}
    items = read_sources(events, path, options=ReadOptions(attributes="link")).items
    assert attributes_named("brand,link,categories", items) == ("Brand", "link", "categories")
    with pytest.raises(DataError, match=r"--attributes names 'colour'.* 'Brand', 'categories'"):
        read_sources(events, path, options=ReadOptions(attributes="colour"))


SHOPIFY = """Handle,Title,Body (HTML),Product Category,Vendor,Tags,Variant SKU,Variant Price
tee,Trail tee,<p>Soft</p>,,Acme,"summer, cotton",P1,10
tee,,,,,,P2,
tee,,,,,,,
mug,Camp mug,,Home > Mugs,Zed,steel,P3,4
"""


def test_variants_share_their_products_text(save):
    tee = ItemText("Trail tee", "", ("summer", "cotton"), "Soft")
    items = read_items(save(SHOPIFY))
    assert [item.text for item in items.values()] == [
        tee,
        tee,
        ItemText("Camp mug", "", ("Home", "Mugs")),
    ]
    assert items["P2"].attributes == {"Handle": "tee", "Vendor": "Acme", "Tags": tee.categories}
    assert read_texts(save(SHOPIFY), ItemOptions(id_column="Handle"))["tee"] == tee


def test_the_ids_of_the_events_show_which_column_is_the_id(save):
    assert list(read_items(save("id,sku,title\n1,a,T\n"), known_ids=["a", "b"])) == ["a"]
    assert list(read_items(save(SHOPIFY), known_ids=["mug"])) == ["tee", "mug"]


def test_order_lines_keep_their_titles_and_no_customer(save):
    lines = [
        "InvoiceNo,StockCode,Description,Quantity,UnitPrice,CustomerID,Country",
        "1,A,RED MUG,6,2.5,17850,UK",
        "2,A,damaged,-9,0,,UK",
        "3,A,damaged,-1,0,,UK",
        "4,A,,-1,0,,UK",
        ",Total,,-5,,,",
    ]
    assert read_items(save("\n".join(lines))) == {"A": (ItemText("RED MUG"), {"UnitPrice": 2.5})}


def test_escapes_and_nulls_of_a_database_dump_are_read(save):
    rows = [
        "item_id;title;categories;description",
        r'"1";"The \"Big\" Walk";"Clothing, Shoes & Jewelry";"In C:\new"',
        r"2;Tee;Clothing > Shirts, Sale > Summer;Soft.\nWash cold.",
        r"3;Pan;\N;NULL",
        "4;Mug;['Home' 'Kitchen'];['Steel.' \"It's light.\"]",
    ]
    assert list(read_texts(save("\n".join(rows))).values()) == [
        ItemText('The "Big" Walk', "", ("Clothing, Shoes & Jewelry",), r"In C:\new"),
        ItemText("Tee", "", ("Clothing", "Shirts", "Sale", "Summer"), "Soft. Wash cold."),
        ItemText("Pan"),
        ItemText("Mug", "", ("Home", "Kitchen"), "Steel. It's light."),
    ]


def test_two_stray_quotes_do_not_swallow_rows_unnoticed(save, notes):
    text = 'id\ttitle\n1\t"Big tent\n2\tMug\n3\tPan 12"\n'
    assert [item.title for item in read_texts(save(text)).values()] == [
        '"Big tent',
        "Mug",
        'Pan 12"',
    ]
    read_texts(save(text.replace("\t", ",")), report=notes.append)
    assert "a quoted field on line 2 holds lines that look like rows" in notes[0]
