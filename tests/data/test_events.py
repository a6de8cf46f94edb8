import gzip
import json

import polars as pl
import pytest

from nextrank.data.events import read_events
from nextrank.data.options import EventOptions
from nextrank.errors import DataError
from tests.support.logs import contents, sequences

CLEAN = "user_id,item_id,timestamp\nu1,b,1700000200\nu2,c,1700000300\nu1,a,1700000100\n"
RECORDS = [
    {"user_id": "u1", "item_id": "b", "timestamp": 1700000200},
    {"user_id": "u2", "item_id": "c", "timestamp": 1700000300},
    {"user_id": "u1", "item_id": "a", "timestamp": 1700000100},
]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
EXPECTED = (
    ["u1", "u2"],
    ["a", "b", "c"],
    {"u1": ["a", "b"], "u2": ["c"]},
    [1700000100, 1700000200, 1700000300],
)
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())
SAVED_AS = {
    "clean.csv": CLEAN,
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "pipes.txt": CLEAN.replace(",", "|"),
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "padded.csv": CLEAN.replace(",", " , "),
    "quoted.csv": QUOTED,
    "quoted-and-padded.csv": QUOTED.replace(",", ", "),
    "titled.csv": 'sep=,\nCustomer\n"Orders, 2023",,\n\n' + CLEAN,
    "blank-rows.csv": CLEAN.replace("\nu2", "\n\n  \n,,\nu2") + ",,\n",
    "extra-column.csv": CLEAN.replace("\n", ",note\n"),
    "trailing-separator.csv": CLEAN.replace("00\n", "00,\n"),
    "other-names.csv": CLEAN.replace("user_id,item_id,timestamp", "Customer ID,SKU,Order Date"),
    "camel.csv": CLEAN.replace("user_id,item_id", "userId,parent_asin"),
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "packed-unmarked.csv": gzip.compress(CLEAN.encode(), mtime=0),
    "name[1].csv": CLEAN,
    "lines.jsonl": JSON_LINES,
    "lines-unmarked": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "lines.jsonl.gz": gzip.compress(JSON_LINES.encode(), mtime=0),
    "pandas.jsonl": JSON_LINES.replace("}", ', "price": NaN}'),
    "array.json": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_same_log(save, notes, name):
    assert contents(read_events(save(SAVED_AS[name], name), report=notes.append)) == EXPECTED
    assert notes == []


@pytest.mark.parametrize(
    "time",
    [
        pl.col("timestamp"),
        pl.col("timestamp").cast(pl.Float64),
        pl.col("timestamp").cast(pl.Decimal(20, 3)),
        pl.from_epoch("timestamp"),
        pl.from_epoch("timestamp").dt.convert_time_zone("Asia/Kolkata"),
    ],
)
def test_parquet_gives_the_same_log(tmp_path, time):
    events = pl.DataFrame(RECORDS).with_columns(time, pl.col("item_id").cast(pl.Categorical))
    events.write_parquet(tmp_path / "events.parquet")
    assert contents(read_events(tmp_path / "events.parquet")) == EXPECTED


def test_without_times_the_files_order_holds(save, notes):
    log = read_events(
        save("user,item,times_seen\nu,c,1\nv,a,1\nu,a,1\nu,c,1\n"), report=notes.append
    )
    assert (sequences(log), log.times) == ({"u": ["c", "a", "c"], "v": ["a"]}, None)
    assert "no time column among 'times_seen'" in notes[0]


def test_flags_name_columns_separator_and_encoding(save):
    path = save("Wer^Was^Wann\nJürgen^b^2\nJürgen^a^1\n".encode("cp1252"))
    options = EventOptions(
        user_column="wer", item_column="Was", time_column="Wann", separator="^", encoding="cp1252"
    )
    assert sequences(read_events(path, options)) == {"Jürgen": ["a", "b"]}


def test_utf16_reads_once_named(save):
    path = save(CLEAN.replace(",", "\t").encode("utf-16"))
    assert contents(read_events(path, EventOptions(encoding="utf-16", separator="tab"))) == EXPECTED


def test_a_time_column_can_be_ignored(save):
    log = read_events(save(CLEAN), EventOptions(time_column="none"))
    assert sequences(log)["u1"] == ["b", "a"]


def test_filters_keep_event_types_and_ratings(save, notes):
    path = save(
        "user;item;event;rating\nu;a;Add To Cart;4,5\nu;b;view;5\nu;c;buy;3\nu;d;buy;?\nu;e;buy;4\n"
    )
    options = EventOptions(event_types=("add_to_cart", "buy", "lik"), min_rating=4)
    assert sequences(read_events(path, options, notes.append)) == {"u": ["a", "e"]}
    assert [note.removeprefix(f"{path}: ") for note in notes] == [
        "--event-types has 'lik', but 'event' holds 'Add To Cart', 'buy', 'view'",
        "--event-types, leaving out 'view', keeps 4 of 5 events",
        "skipped 1 row with no number in 'rating': line 5",
        "--min-rating keeps 2 of 3 events",
    ]


def test_skipped_rows_are_counted_with_the_files_line_numbers(save, notes):
    path = save(
        'Report\n\nuser,item,time,note\nu,a,1700000001,"two\nlines"\n\n,b,2,\nu,,3,\n,,,total\n'
        "u,c,soon,\nu,d,4,x,y\nuser,item,time,note\nu,e,,\nu,f,1700000005\n"
    )
    assert sequences(read_events(path, report=notes.append)) == {"u": ["a", "f"]}
    assert [note.removeprefix(f"{path}: skipped ") for note in notes] == [
        "1 row with more fields than the header (an unquoted separator?): line 11",
        "1 row repeating the header: line 12",
        "2 rows with no 'user': lines 7, 9",
        "1 row with no 'item': line 8",
        "1 row with no 'time': line 13",
        "1 row with an unreadable time, such as 'soon' on line 10: line 10",
    ]


@pytest.mark.parametrize("ending", ["", '{"user_id": "u3", "ite'])
def test_skipped_json_lines_are_numbered(save, notes, ending):
    path = save(JSON_LINES + '\n{"user_id": "u3"}\n' + ending, "events.jsonl")
    assert contents(read_events(path, report=notes.append)) == EXPECTED
    assert notes[-1].endswith("with no 'item_id': line 5")
    assert notes[0].endswith("broken JSON: line 6") == bool(ending)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("user,item\n", {}, "no rows of data"),
        ("user,item", {}, "no rows of data"),
        ("user,item\n,a\n", {}, "every row was skipped"),
        ("1,2,3\n4,5,6\n", {}, "no user column among '1', '2', '3'.*--user-column.*--header"),
        ("user^item\nu^a\n", {}, "--separator"),
        ("user,item_id,sku\nu,a,b\n", {}, "'item_id', 'sku'.*--item-column"),
        ("user,item,item\nu,a,b\n", {}, "several columns are named 'item'"),
        ("user,item,bought_on\nu,a,1\n", {}, "'bought_on'.*--time-column none"),
        ("user,item,date,time\nu,a,2024-01-01,90\n", {}, "'date', 'time'.*--time-column"),
        ('user,item\nu,a\nu,"b\nu,c\n', {}, "line 3 has a field that opens with a quote"),
        ("user,item\nJürgen,a\n".encode("cp1252"), {}, "not utf-8 text.*rgen.*--encoding"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        (CLEAN.encode("utf-16-le"), {}, "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "cut short"),
        (b"PAR1 and no more", {}, "cannot be read"),
        ('{"user": "u",\n "item": "a"}\n', {}, "line 1 is not a JSON object"),
        ('user;item\nu;{"a": 1}\n', {}, "'item' holds lists or objects.*line 2"),
        (CLEAN, {"encoding": "klingon"}, "--encoding 'klingon'"),
        (CLEAN, {"encoding": "hex"}, "--encoding 'hex'"),
        (CLEAN, {"separator": '"'}, "--separator cannot be"),
        (CLEAN, {"item_column": "sku"}, "--item-column is 'sku', but the columns are 'user_id'"),
        (CLEAN, {"item_column": "user_id"}, "both 'user_id'"),
        (CLEAN, {"min_rating": 4}, "--rating-column"),
        ("user,item,event\nu,a,view\n", {"event_types": ("buy",)}, "'event' holds 'view'"),
        ("user,item,rating\nu,a,3\n", {"min_rating": 4}, "--min-rating keeps none"),
    ],
)
def test_refusals_name_the_file_and_the_cause(save, content, options, message):
    with pytest.raises(DataError, match=f"file.csv: .*{message}"):
        read_events(save(content), EventOptions(**options))


def test_what_is_not_a_table_is_refused(tmp_path, save):
    (tmp_path / "folder").mkdir()
    for path, message in [
        (tmp_path / "absent.csv", "No such file"),
        (tmp_path / "folder", "holds no CSV"),
        (save(b"PK\x03\x04", "events.xlsx"), "damaged"),
        (save(b"BZ", "events.csv.bz2"), "Use CSV"),
        ({"user": ["u"]}, "is a dict. Give a path"),
    ]:
        with pytest.raises(DataError, match=message):
            read_events(path)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("movielens/ratings.csv", (610, 9_724, 100_836)),
        ("scientific/events.csv.gz", (8_442, 4_385, 59_387)),
    ],
)
def test_research_sets_read_as_they_are(shared_data, notes, name, counts):
    log = read_events(shared_data / name, report=notes.append)
    assert (len(log.user_ids), len(log.item_ids), len(log.sequences.items)) == counts
    assert all("140 rows repeating the user's previous item" in note for note in notes)
