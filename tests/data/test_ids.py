import polars as pl
import pytest

from nextrank.data.events import read_events
from nextrank.data.items import read_items
from nextrank.errors import DataError

IDS = ["0", "007", "7", "9007199254740993", "NA"]
JSON_IDS = ["0", '"007"', "7.0", "9007199254740993", '"NA"']


def ids_read(path):
    items = read_events(path).item_ids
    assert sorted(read_items(path)) == items
    return items


def parquet(tmp_path, ids):
    rows = pl.DataFrame({"item": ids}).with_columns(user=pl.lit("u"), title=pl.lit("t"))
    rows.write_parquet(tmp_path / "file.parquet")
    return tmp_path / "file.parquet"


def test_csv_ids_are_opaque(save):
    assert ids_read(save("user,item,title\n" + "".join(f"u,{i},t\n" for i in IDS))) == IDS


def test_json_numbers_are_ids_with_all_their_digits(save):
    lines = "".join(f'{{"user": 1, "item": {i}, "title": "t"}}\n' for i in JSON_IDS)
    assert ids_read(save(lines, "file.jsonl")) == IDS


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (IDS, IDS),
        ([0, 7, 9007199254740993], ["0", "7", "9007199254740993"]),
        ([0.0, 7.0, 7.5, float("nan"), 9e15], ["0", "7", "7.5", "9000000000000000"]),
        ([b"007"], ["007"]),
    ],
)
def test_parquet_ids_of_any_type(tmp_path, stored, expected):
    assert ids_read(parquet(tmp_path, stored)) == expected


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ([7.0, 9007199254740993.0], "cannot hold all the digits"),
        (pl.Series([2e7], dtype=pl.Float32), "cannot hold all the digits"),
    ],
)
def test_parquet_ids_that_cannot_be_trusted_are_refused(tmp_path, stored, message):
    with pytest.raises(DataError, match=message):
        read_events(parquet(tmp_path, stored))


def test_ids_that_went_through_floats_lose_their_point(save):
    assert ids_read(save("user,item,title\nu,7.0,t\nu,12.0,t\n")) == ["12", "7"]
    assert ids_read(save("user,item,title\nu,7.0,t\nu,7,t\nu,a,t\n")) == ["7", "a"]
    assert ids_read(save("user,item,title\nu,7.0,t\nu,7,t\nu,7.1,t\n")) == ["7", "7.0", "7.1"]


def test_rounded_ids_are_kept_with_a_warning(save, notes):
    log = read_events(save("user,item\nu,a\nu,9.78032E+12\n"), report=notes.append)
    assert log.item_ids == ["9.78032E+12", "a"]
    assert "'9.78032E+12' on line 3 looks like a long id" in notes[0]


@pytest.mark.parametrize("word", ["NULL", "\\N", "nan", "(not set)", "undefined"])
def test_a_word_for_nothing_is_no_id(save, notes, word):
    log = read_events(save(f"user,item\nu,a\n{word},b\nu,{word}\n"), report=notes.append)
    assert (log.user_ids, log.item_ids) == (["u"], ["a"])
    assert [note.rpartition(", which is no id: ")[2] for note in notes] == ["line 3", "line 4"]
