"""Workbooks, archives, folders, nested JSON, frames and files without a header."""

import gzip
import io
import json
import zipfile

import pandas as pd
import polars as pl
import pytest

from nextrank.data.events import read_events
from nextrank.data.options import EventOptions, ItemOptions
from nextrank.errors import DataError
from tests.support.logs import contents, read_texts, sequences

HEADER = ["user_id", "item_id", "timestamp"]
ROWS = [[7, "b", 1700000200], [8, "c", 1700000300], [7, "a", 1700000100]]
EXPECTED = (
    ["7", "8"],
    ["a", "b", "c"],
    {"7": ["a", "b"], "8": ["c"]},
    [17e8 + 100 * n for n in (1, 2, 3)],
)
FRAME = pl.DataFrame(ROWS, HEADER, orient="row")


def joined(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(**sheets):
    """The least that Excel writes. A number of ten digits becomes a date cell."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        is_date = len(str(value)) == 10
        return f'<c s="{+is_date}"><v>{value / 86400 + 25569 if is_date else value}</v></c>'

    def sheet(rows):
        cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        return f"<worksheet><sheetData>{cells}</sheetData></worksheet>"

    names = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(
        f'<Relationship Id="{n}" Target="worksheets/{n}.xml" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/>'
        for n in sheets
    )
    styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
    return zipped(
        {
            "_rels/.rels": '<Relationships><Relationship Id="w" Target="xl/workbook.xml" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>',
            "xl/workbook.xml": f'<workbook xmlns:r="r"><sheets>{names}</sheets></workbook>',
            "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
            "xl/styles.xml": f"<styleSheet>{styles}</styleSheet>",
            **{f"xl/worksheets/{name}.xml": sheet(rows) for name, rows in sheets.items()},
        }
    )


def lines(record):
    return "".join(json.dumps(record(*row)) + "\n" for row in ROWS)


CSV = joined([HEADER, *ROWS])
PRODUCTS = [["item_id", "title"], ["a", "Mug"]]
SHOP = workbook(
    Notes=[["hello"]],
    Y23=[["Orders"], HEADER, *ROWS[:2]],
    Y24=[HEADER, ROWS[2]],
    Products=PRODUCTS,
    Blank=[],
)
SEGMENT = lines(
    lambda u, i, t: {"userId": u, "anonymousId": "x", "timestamp": t, "properties": {"sku": i}}
)
GA4 = lines(
    lambda u, i, t: {
        "event_date": "20231114",
        "event_timestamp": str(t * 10**6),
        "user_id": None,
        "user_pseudo_id": u,
        "event_params": [{"key": "page", "value": {"int_value": None, "string_value": i}}],
        "items": [{"item_id": i, "quantity": 1}],
    }
)
SAVED_AS = {
    "shop.xlsx": (SHOP, {}),
    "shop.zip": (
        zipped({"x/orders.csv": CSV, "x/items.csv": joined(PRODUCTS), "README": b"\xff"}),
        {},
    ),
    "twice.zip": (zipped({"a.csv.gz": gzip.compress(CSV.encode())}), {}),
    "several.zip": (
        zipped({"orders.csv": CSV, "tags.csv": "user,item\nu,z\n"}),
        {"sheet": "orders"},
    ),
    "colons.dat": (joined([HEADER, *ROWS], "::"), {}),
    "named.dat": (joined(ROWS, "::"), {"header": "user,item,time"}),
    "renamed.csv": (joined([["wer", "was", "wann"], *ROWS]), {"header": "user,item,time"}),
    "u.data": (joined(ROWS, "\t"), {"user_column": "1", "item_column": "2"}),
    "pandas.csv": (joined([[0, 1, 2], *ROWS]), {"user_column": "0", "item_column": "1"}),
    "shop.inter": (
        joined([["user_id:token", "item_id:token", "timestamp:float"], *ROWS], "\t"),
        {},
    ),
    "segment.jsonl": (SEGMENT, {}),
    "dotted.jsonl": (SEGMENT.replace("sku", "p"), {"item_column": "properties.p"}),
    "cells.tsv": (
        joined(
            [["user", "props", "ts"], *([u, json.dumps({"a b": i}), t] for u, i, t in ROWS)], "\t"
        ),
        {"item_column": "props.a b"},
    ),
    "ga4.jsonl": (GA4, {}),
    "parameters.jsonl": (GA4, {"item_column": "event_params.page"}),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_format_gives_the_same_log(save, name):
    content, options = SAVED_AS[name]
    assert contents(read_events(save(content, name), EventOptions(**options))) == EXPECTED


def test_the_items_are_found_in_the_same_workbook_or_zip(save):
    for name in ("shop.xlsx", "shop.zip"):
        assert read_texts(save(SAVED_AS[name][0], name))["a"].title == "Mug"
    headerless = ItemOptions(items_header="id,title,genres")
    movie = read_texts(save('1::"Big" Walk, The::Drama|War\n', "movies.dat"), headerless)["1"]
    assert (movie.title, movie.categories) == ('"Big" Walk, The', ("Drama", "War"))


def test_nested_parquet_reads_like_nested_json(tmp_path):
    pl.read_ndjson(GA4.encode()).write_parquet(tmp_path / "ga4.parquet")
    for options in (EventOptions(), EventOptions(item_column="event_params.page")):
        assert contents(read_events(tmp_path / "ga4.parquet", options)) == EXPECTED


def test_a_list_of_items_is_a_basket_with_its_own_quantities(save):
    bought = [{"item_id": "a", "quantity": 2}, {"quantity": 1}, {"item_id": "b", "quantity": -1}]
    order = json.dumps({"user": "u", "time": 1700000000, "items": bought})
    log = read_events(save(order, "orders.jsonl"), EventOptions(ties="file"))
    assert sequences(log) == {"u": ["a", "b"]}
    assert [log.type_names[kind] for kind in log.types] == ["purchase", "return"]


def test_a_folder_of_partitions_is_one_table_with_their_values(tmp_path):
    other = FRAME.with_columns(item_id=pl.lit("z"), shop=pl.lit("test"))
    both = pl.concat([FRAME.with_columns(shop=pl.lit("main street")), other])
    for (shop, user), rows in both.partition_by("shop", "user_id", as_dict=True).items():
        (folder := tmp_path / f"shop={shop.replace(' ', '%20')}").mkdir(exist_ok=True)
        rows.drop("shop").write_parquet(folder / f"part-{user}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert contents(read_events(tmp_path, EventOptions(where="shop=main street"))) == EXPECTED


def test_files_of_different_layouts_join_and_a_skipped_row_names_its_file(save, notes):
    first = save(joined([HEADER, *ROWS[:2]]), "a.csv")
    second = save("SKU;Date;Customer\na;2023-11-14 22:15:00;7\nb;;7\n", "b.csv")
    log = read_events([first, second, save("", "c.csv"), FRAME], report=notes.append)
    assert contents(log) == EXPECTED
    assert notes[0].endswith("c.csv: has no rows of data")
    assert notes[1].endswith(f"line 3 of {second}")
    with pytest.raises(DataError, match=r"a\.csv has times and .*d\.csv has none"):
        read_events([first, save("user,item\nu,a\n", "d.csv")])


def test_one_daily_file_shows_the_order_of_day_and_month_for_all(save):
    days = [save(f"user,item,date\nu,{n},{n}/02/2024\n", f"{n}.csv") for n in ("13", "03")]
    assert sequences(read_events(days)) == {"u": ["03", "13"]}


def test_frames_give_the_same_log():
    plain = pd.DataFrame(ROWS, columns=HEADER)
    moments = pd.to_datetime(plain["timestamp"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
    gap = pd.DataFrame({"user_id": [None], "item_id": ["z"], "timestamp": [1700000000]})
    for frame in (
        FRAME.lazy(),
        plain.assign(timestamp=moments).set_index("user_id"),
        plain.astype({"user_id": "Int64", "item_id": "category"}),
        plain.assign(user_id=["7", 8, 7.0]),
        pd.concat([plain, gap]).astype({"user_id": float}),
    ):
        assert contents(read_events(frame)) == EXPECTED


def test_what_expands_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr("nextrank.data.formats.unpacking.ALWAYS_ALLOWED", 1 << 20)
    huge = b"user,item\n" + b"u,a\n" * 2_000_000
    for name, content in {
        "a.csv.gz": gzip.compress(huge),
        "a.zip": zipped({"a.csv": huge}),
        "a.xlsx": zipped({"xl/workbook.xml": huge}),
        "nested.zip": zipped({"a.csv.gz": gzip.compress(huge)}),
    }.items():
        with pytest.raises(DataError, match=r"the limit\..* [Uu]npack it first"):
            read_events(save(content, name))


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "'orders.csv', 'tags.csv'.*--sheet"), ({"sheet": "sales"}, "--sheet is 'sales'")],
)
def test_a_choice_between_tables_is_not_guessed(save, options, message):
    with pytest.raises(DataError, match=message):
        read_events(save(SAVED_AS["several.zip"][0], "a.zip"), EventOptions(**options))
