import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest

from nextrank.data import cases as training_cases
from nextrank.data.case_lines import id_in
from nextrank.schema.times import read_time
from nextrank_bench.cases import read_cases
from nextrank_bench.errors import BenchError
from nextrank_bench.past import Past
from nextrank_bench.settings import CasesSource
from tests.bench.scripted import write_cases

ONE = {"user_id": "1", "history": ["007", "7"], "target": "9", "retrieved": ["8", "9", "7"]}
TWO = {"user_id": "2", "history": ["9", "é"], "target": "7", "retrieved": ["7"]}
CLEAN = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in (ONE, TWO))


def read(path):
    return read_cases(CasesSource.named(path))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.jsonl", CLEAN.encode("utf-8-sig")),
        ("crlf.jsonl", CLEAN.replace("\n", "\r\n").encode()),
        ("blank.jsonl", ("\n" + CLEAN.replace("\n", "\n  \n")).encode()),
        ("unended.jsonl", CLEAN.strip().encode()),
        ("numbers.jsonl", CLEAN.replace('"7"', "7").replace('"1"', "1").encode()),
        ("repeated.jsonl", CLEAN.replace('["8", ', '["8", 8, ').encode()),
        ("packed.jsonl.GZ", gzip.compress(CLEAN.encode("utf-8-sig"), mtime=0)),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, name, content):
    clean = read(write_cases(tmp_path / "clean.jsonl", [ONE, TWO]))
    (tmp_path / name).write_bytes(content)
    saved = read(tmp_path / name)
    assert saved.fingerprint == clean.fingerprint
    assert [replace(case, line=n) for n, case in enumerate(saved.cases, 1)] == clean.cases
    assert saved.cases[0].history == ["007", "7"]
    assert saved.cases[0].retriever_ranks == [2]


@pytest.mark.parametrize(
    ("change", "retrieved", "targets"),
    [
        ({"targets": ["8"]}, ["8", "9", "7"], ["8", "9"]),
        ({"retrieved": [9.0, {"id": 1.0}]}, ["9", "1"], ["9"]),
        ({"retrieved": ..., "candidates": ["9", "3"]}, ["9", "3"], ["9"]),
        ({"target": ...}, ["8", "9", "7"], []),
        ({"target": None, "time": "", "context": []}, ["8", "9", "7"], []),
    ],
)
def test_the_bench_and_train_read_a_case_alike(tmp_path, change, retrieved, targets):
    line = {key: value for key, value in (ONE | change).items() if value is not ...}
    path = write_cases(tmp_path / "c.jsonl", [line, TWO])
    replayed, learned = read(path).cases[0], training_cases.read_cases(path)[0]
    assert list(map(id_in, replayed.retrieved)) == learned.ids() == retrieved
    assert replayed.targets == sorted(learned.targets) == targets


def test_items_may_be_objects_and_long_numbers(tmp_path):
    case = {
        "user_id": 2**70 + 1,
        "history": [{"title": "Camp stove"}],
        "target": {"id": 17, "title": "Lamp"},
        "retrieved": [{"title": "Tent"}, {"id": "17", "title": "Lamp", "price": 3}],
    }
    [parsed] = read(write_cases(tmp_path / "c.jsonl", [case])).cases
    assert parsed.user_id == str(2**70 + 1)
    assert (parsed.targets, parsed.retriever_ranks) == (["17"], [2])
    assert parsed.retrieved == case["retrieved"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"user_id": "3", "history": [', "not JSON"),
        ("[1, 2]", "one object"),
        ("[" * 100_000, "recursion"),
        (json.dumps({"user": "3", "history": []}), "no retrieved among"),
        (json.dumps({"user": "3", "retrieved": []}), "no user_id among"),
        (json.dumps(TWO | {"history": "a b"}), "history must be a list"),
        (json.dumps(TWO | {"retrieved": [17.5]}), r"retrieved\[0\] is 17.5"),
        (json.dumps(TWO | {"retrieved": [True]}), r"retrieved\[0\] is true"),
        (json.dumps(TWO | {"history": [{"name": "x"}]}), "needs an id or a title"),
        (json.dumps(TWO | {"history": ["\ud800"]}), "UTF-8"),
        (json.dumps(TWO | {"target_popularity": -1}), "must be a count"),
        (json.dumps(TWO | {"history": None}), "no history, and no time"),
        (json.dumps(TWO | {"time": "01/02/2024"}), 'time is "01/02/2024"'),
        (json.dumps(TWO | {"time": float("inf")}), "time is Infinity"),
        (json.dumps(TWO | {"time": True}), "time is true"),
        (json.dumps(TWO | {"targets": "7"}), "targets must be a list"),
        (json.dumps(TWO | {"shown": [None]}), r"shown\[0\] is null"),
        (json.dumps(TWO | {"context": "phone"}), "context must be an object"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, cause):
    (tmp_path / "c.jsonl").write_text(f"{json.dumps(ONE)}\n\n{line}\n")
    with pytest.raises(BenchError, match=f"c.jsonl, line 3: .*{cause}"):
        read(tmp_path / "c.jsonl")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.jsonl", b"\n", "holds no cases"),
        ("chosen.jsonl", CLEAN.replace("target", "chosen").encode(), "has no targets"),
        ("cut.jsonl.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        ("absent.jsonl", None, "No such file"),
    ],
)
def test_an_unreadable_file_says_why(tmp_path, name, content, cause):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(BenchError, match=cause):
        read(tmp_path / name)


def test_popularity_comes_from_the_file_or_else_from_its_histories(tmp_path):
    given = [ONE | {"target_popularity": 40}, TWO | {"target_popularity": 0}]
    for lines, source, counts in (
        (given, "target_popularity", [40, 0]),
        ([given[0], TWO], "histories", [1, 1]),
    ):
        file = read(write_cases(tmp_path / "c.jsonl", lines))
        past = Past(file, None)
        assert past.popularity_source == source
        assert [past.targets(case, None)[0].popularity for case in file.cases] == counts


@pytest.mark.parametrize(
    "time",
    [
        "2024-05-01T09:30:00.25Z",
        "2024-05-01 11:30:00.250+02:00",
        "2024-05-01 09:30:00.250000400 UTC",
        1714555800.25,
        "1714555800.25",
        1714555800250,
        1714555800250000000,
    ],
)
def test_a_time_is_read_as_the_service_reads_it(tmp_path, time):
    [case] = read(write_cases(tmp_path / "c.jsonl", [ONE | {"time": time}])).cases
    assert case.time == read_time(time) == 1714555800.25


def test_item_id_names_an_item_as_id_does(tmp_path):
    case = ONE | {"retrieved": [{"item_id": 8, "title": "Ink"}, {"item_id": "9", "title": "Pan"}]}
    [parsed] = read(write_cases(tmp_path / "c.jsonl", [case])).cases
    assert (parsed.retrieved[0], parsed.retriever_ranks) == ({"id": "8", "title": "Ink"}, [2])


def test_cases_of_one_user_get_keys_that_ignore_the_order_of_lines(tmp_path):
    lines = [ONE, ONE, ONE | {"target": "8"}, ONE | {"time": 5}, *[TWO | {"user_id": None}] * 2]
    keys = [
        sorted((case.key, case.digest) for case in read(write_cases(tmp_path / "c", same)).cases)
        for same in (lines, lines[::-1])
    ]
    assert keys[0] == keys[1]
    assert len(dict(keys[0])) == len(lines)


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("/x/shop/cases/lightgcn.jsonl", ("shop", "lightgcn")),
        ("/x/video-games/cases.jsonl.gz", ("video-games", "external")),
        ("/x/books/bm25.v2.jsonl.gz", ("books", "bm25.v2")),
    ],
)
def test_names_default_to_the_folder_and_the_file(path, names):
    source = CasesSource.named(Path(path))
    assert (source.dataset, source.retriever) == names
