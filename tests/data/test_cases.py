import gzip
import json

import pandas as pd
import polars as pl
import pytest

from nextrank.data.cases import read_cases
from nextrank.data.items import read_items
from nextrank.data.sources import read_sources
from nextrank.engine.parsing import RequestParser
from nextrank.errors import DataError
from nextrank.schema.cases import Case
from nextrank.schema.items import ItemText, Mention
from nextrank.settings import Settings

PLAIN = {"user_id": "u", "time": "2023-11-14T22:15:00Z", "retrieved": ["a", "b"], "targets": ["b"]}
EVENTS = "user,item,time\nu,a,1700000000\nu,b,1700000200\n"


@pytest.fixture
def saved(save):
    return lambda *cases: save("".join(json.dumps(case) + "\n" for case in cases), "cases.jsonl")


def test_every_field_is_read(saved, notes):
    case = {
        "user_id": 9007199254740993,
        "time": 1700000100000,
        "history": [
            "a",
            {"id": "b", "time": 1700000000, "type": "view"},
            {"id": 7, "time": "soon"},
        ],
        "retrieved": [7, {"item_id": "c", "title": "<b>Mug</b>", "score": 0.5, "type": "cup"}, "7"],
        "targets": [{"id": "c"}, "z"],
        "shown": ["c"],
        "context": {"device": "phone", "page": None},
    }
    history = ["a", Mention("b", time=17e8, type="view"), Mention("7")]
    mug = Mention("c", ItemText("Mug"), {"score": 0.5, "type": "cup"})
    assert read_cases(saved(case), notes.append) == [
        Case(
            "9007199254740993",
            17e8 + 100,
            history,
            ["7", mug],
            ["c", "z"],
            ["c"],
            {"device": "phone"},
        )
    ]
    assert "twice in retrieved" in notes[0]
    assert "a time in a history cannot be read" in notes[1]


@pytest.mark.parametrize("score", [0.5, float("nan")])
def test_a_bare_score_reads_like_any_attribute(saved, score):
    item = {"id": "a", "score": score}
    short, general = read_cases(saved({"retrieved": [item]}, {"retrieved": [item | {"x": None}]}))
    assert short == general


def test_the_released_format_still_reads(saved):
    old = {"user_id": "u", "history": [], "target": "b", "retrieved": [{"title": "Pan"}, "b"]}
    pan = Mention("Pan", ItemText("Pan"))
    assert read_cases(saved(old)) == [Case("u", None, [], [pan, "b"], ["b"])]


def test_every_way_of_giving_them_is_the_same_and_ids_are_shared(save, saved, tmp_path):
    pl.DataFrame([PLAIN]).write_parquet(tmp_path / "cases.parquet")
    cases = read_cases(
        [
            saved(PLAIN),
            save(gzip.compress(f"\ufeff{json.dumps(PLAIN)}\r\n\r\n".encode()), "packed.gz"),
            save(json.dumps([PLAIN], indent=1), "array.json"),
            tmp_path / "cases.parquet",
            pd.DataFrame([PLAIN]).astype({"time": "datetime64[us, UTC]"}),
        ]
    )
    assert cases == [Case("u", 1700000100, None, ["a", "b"], ["b"])] * 5
    assert len({id(case.retrieved[0]) for case in cases}) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"retrieved": None}, "no retrieved among"),
        ({"retrieved": "a,b"}, "retrieved must be a list"),
        ({"retrieved": ["a", {"price": 1}]}, r"retrieved\[1\] needs an id or a title"),
        ({"targets": [True]}, r"targets\[0\] is true"),
        ({"history": [{"id": 1.5}]}, r"history\[0\]\.id is 1\.5"),
        ({"time": "31/01/2024"}, "time is"),
        ({"context": ["phone"]}, "context must be an object"),
    ],
)
def test_a_bad_case_names_its_file_line_and_field(saved, change, message):
    with pytest.raises(DataError, match=rf"cases\.jsonl, line 2: {message}"):
        read_cases(saved(PLAIN, PLAIN | change))


def test_a_note_names_a_visitor_by_the_id_that_was_sent(save, saved, notes):
    cases = saved(PLAIN | {"user_id": None, "anonymous_id": "a7"})
    read_sources(save(EVENTS), None, cases, report=notes.append)
    assert any("such as the visitor 'a7';" in note for note in notes)


def test_what_does_not_meet_the_events_is_counted(save, saved, notes):
    cases = saved(
        PLAIN | {"retrieved": [{"id": "a", "size": 8}, {"id": "b", "size": "S"}]},
        PLAIN | {"user_id": "v", "time": 1600000000, "retrieved": ["x"]},
        PLAIN | {"history": [{"id": "b", "time": PLAIN["time"]}], "targets": []},
    )
    assert len(read_sources(save(EVENTS), None, cases, report=notes.append).cases) == 3
    starts = [
        "No events for the user of 1 of 3 cases, such as 'v'",
        "1 of the cases' 3 items are in neither the events nor the items, such as 'x'",
        "1 of 3 cases come before the events",
        "1 of the cases' 2 targets were not retrieved",
        "No target in 1 of 3 cases",
        "The history of 1 of 3 cases has events from the case's time on",
        "The cases' attribute 'size' has mixed types: 1 number, 1 string",
    ]
    assert [note[: len(start)] for note, start in zip(notes, starts, strict=True)] == starts


def test_an_empty_export_is_a_warning_but_targets_of_another_kind_are_not(save, saved, notes):
    sources = read_sources(save(EVENTS), save("", "items.jsonl"), saved(), report=notes.append)
    assert (sources.items, sources.cases, len(notes)) == ({}, [], 2)
    with pytest.raises(DataError, match="no case has one of its targets in retrieved"):
        read_sources(save(EVENTS), None, saved(PLAIN | {"targets": ["sku-b"]}))


@pytest.mark.parametrize("categories", ["Home > Pots, Sale", ["<i>A</i>, B", ""], "['A' 'B']"])
def test_an_items_text_is_the_same_from_a_file_a_case_and_a_request(save, saved, categories):
    item = {
        "id": "a",
        "title": "<b>Mug</b> &amp; lid",
        "categories": categories,
        "description": "\\N",
    }
    text = read_items(save(json.dumps(item), "items.jsonl"))["a"].text
    (case,) = read_cases(saved({"retrieved": [item]}))
    request = RequestParser(Settings()).parse(
        json.dumps({"history": [], "candidates": [item]}).encode()
    )
    assert text == case.retrieved[0].text == request.candidates.texts[0]
    assert (text.title, text.description) == ("Mug & lid", "")
