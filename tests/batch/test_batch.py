import csv
import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from nextrank.cli import app
from nextrank.errors import NextrankError
from tests.support import shop
from tests.support.server import PATIENCE_S, serve, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
CASES = list(map(json.loads, (EXAMPLES / "cases.jsonl").read_text().splitlines()))
LEXICAL = ["--catalog", EXAMPLES / "catalog.jsonl", "--backends", "lexical"]
COMMAND = [sys.executable, "-m", "nextrank", "batch"]
NOW = "2023-11-15T00:00:00Z"


@pytest.fixture(autouse=True)
def _leave_this_process_as_it_is(monkeypatch):
    monkeypatch.setattr("nextrank.batch.worker.tune_process", lambda: None)


def batch(*arguments):
    arguments = ["batch", "--workers", "1", *map(str, arguments)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def write_cases(folder, cases):
    lines = (case if isinstance(case, str) else json.dumps(case) for case in cases)
    (folder / "cases.jsonl").write_text("".join(line + "\n" for line in lines))
    return folder / "cases.jsonl"


def lines_of(path):
    return list(map(json.loads, path.read_text().splitlines()))


def same_as(line, response):
    expected = response.json()
    del expected["ranking_id"], expected["timing_ms"], expected["next"]
    return {key: value for key, value in line.items() if key not in ("case", "user_id")} == expected


def test_cases_and_users_get_the_answers_of_http(shop_bundle, tmp_path):
    config = tmp_path / "nextrank.toml"
    config.write_text("[scenarios.mail]\nsplit = {fusion = 1, sasrec = 1}\nrules.diversity = 0.3")
    scenarios = {"mail": {"split": {"fusion": 1, "sasrec": 1}, "rules": {"diversity": 0.3}}}
    fields = {"scenario": "mail", "rules": {"exclude": ["bike1"]}, "top_n": 7, "time": NOW}
    flags = ["--bundle", shop_bundle, "--config", config, "--scenario", "mail", "--top-n", 7]
    flags += ["--rules", json.dumps(fields["rules"]), "--time", NOW]
    cases = shop.read_cases(shop_bundle)[:20]
    flags += ["--state", tmp_path / "state"]
    fields["record"] = False
    events = [{"user_id": f"new{n}", "item_id": "bake2", "time": 1_700_003_000} for n in range(40)]
    with serve(bundle=shop_bundle, scenarios=scenarios, state=str(tmp_path / "state")) as client:
        client.post("/events", json={"events": events}).raise_for_status()
        batch(*flags, "--cases", write_cases(tmp_path, cases), "--out", tmp_path / "ranked.jsonl")
        batch(*flags, "--shard", "1/10", "--out", tmp_path / "users.jsonl")
        for case, line in zip(cases, lines_of(tmp_path / "ranked.jsonl"), strict=True):
            body = {"user_id": case["user_id"], "history": case["history"], **fields}
            body |= {"candidates": case["retrieved"], "time": case.get("time", NOW)}
            assert same_as(line, client.post("/rerank", json=body))
        users = lines_of(tmp_path / "users.jsonl")
        assert any(line["user_id"].startswith("new") for line in users)
        for line in users:
            body = {"user_id": line["user_id"], **fields}
            assert same_as(line, client.post("/recommend", json=body))
            assert line["fallback"] is None


def test_every_format_holds_the_same_rows_and_csv_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.setattr("nextrank.batch.output.ROWS_PER_PART", 100)
    monkeypatch.setattr("nextrank.batch.run.CHUNK", 3)
    odd = {"user_id": "=1+1", "history": ["kettle"], "retrieved": ['a,\n"b"', "@x", "-5", "007"]}
    cases = write_cases(tmp_path, [*CASES, odd])
    for name in "out.jsonl", "out.parquet", "out.csv.gz":
        batch(*LEXICAL, "--cases", cases, "--out", tmp_path / name)
    expected = [
        (line["case"], line["user_id"], rank, result["id"], result["score"], "lexical")
        for line in lines_of(tmp_path / "out.jsonl")
        for rank, result in enumerate(line["results"], 1)
    ]
    assert len(expected) == 20 * len(CASES) + 4
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == expected
    with gzip.open(tmp_path / "out.csv.gz", "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["score"]) for row in rows[:-4]] == [row[4] for row in expected[:-4]]
    assert [row["item_id"] for row in rows[-4:]] == ['a,\n"b"', "'@x", "-5", "007"]
    assert rows[-1]["user_id"] == "'=1+1"


def test_shards_and_processes_divide_the_work_and_change_no_answer(tmp_path):
    cases = [{"history": case["history"]} for case in CASES * 20]
    flags = [*LEXICAL, "--cases", write_cases(tmp_path, cases), "--recommend", "--top-n", 3]
    subprocess.run(
        [*COMMAND, *map(str, flags), "--workers", "2", "--out", tmp_path / "all.jsonl"], check=True
    )
    parts = []
    for shard in range(3):
        batch(*flags, "--shard", f"{shard}/3", "--out", tmp_path / f"{shard}.jsonl")
        parts += lines_of(tmp_path / f"{shard}.jsonl")
    assert [len(line["results"]) for line in parts] == [3] * len(cases)
    assert sorted(parts, key=lambda line: line["case"]) == lines_of(tmp_path / "all.jsonl")


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("{broken", "not JSON"),
        ({"history": [], "retrieved": [1.5]}, r"retrieved\[0\] is 1.5"),
        ({"retrieved": ["kettle"]}, "it needs a `history` or a `user_id`"),
        ({"history": [], "retrieved": list(range(5001))}, "`retrieved` has more than the limit"),
    ],
)
def test_a_bad_row_is_named_and_the_old_file_stays(tmp_path, row, problem):
    (out := tmp_path / "out.jsonl").write_text("yesterday")
    flags = [*LEXICAL, "--cases", write_cases(tmp_path, [CASES[0], row, CASES[1]]), "--out", out]
    with pytest.raises(NextrankError, match=f"cases.jsonl, line 2: {problem}"):
        batch(*flags)
    assert out.read_text() == "yesterday"
    assert sorted(os.listdir(tmp_path)) == ["cases.jsonl", "out.jsonl"]
    assert "cases.jsonl, line 2" in batch(*flags, "--skip-bad-rows")
    assert [line["case"] for line in lines_of(out)] == [1, 3]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--shard", "4/4"], "counts from 0"),
        (["--out", "out.xlsx"], "must end in"),
        (["--out", "cases.jsonl"], "would overwrite"),
        (["--rules", "{in_stock}"], "--rules is not JSON"),
        (["--rules", '{"filtr": {}}'], "Did you mean `filter`"),
        (["--rules", '{"filter": {"price": "low"}}'], "^`rules.filter.price` compares"),
        (["--scenario", "mail"], "^There is no `scenario` 'mail'"),
    ],
)
def test_a_bad_flag_is_refused(tmp_path, monkeypatch, flags, problem):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NextrankError, match=problem):
        batch(*LEXICAL, "--cases", write_cases(tmp_path, CASES), "--out", "out.csv", *flags)
    assert os.listdir(tmp_path) == ["cases.jsonl"]


def test_skipping_every_row_is_a_failure(tmp_path):
    cases = write_cases(tmp_path, ["{broken"])
    with pytest.raises(NextrankError, match="Every row failed"):
        batch(*LEXICAL, "--cases", cases, "--out", tmp_path / "out.csv", "--skip-bad-rows")


def test_without_cases_it_needs_users(tmp_path):
    with pytest.raises(NextrankError, match="no users to recommend for"):
        batch(*LEXICAL, "--out", tmp_path / "out.csv")


def test_a_killed_run_leaves_no_file_and_the_next_one_clears_up(tmp_path):
    os.mkfifo(endless := tmp_path / "endless")  # the run waits here until it is killed
    out = tmp_path / "results" / "out.csv"
    flags = [*LEXICAL, "--cases", write_cases(tmp_path, CASES * 10), "--out", out]
    with subprocess.Popen([*COMMAND, *map(str, flags), "--workers=1", "--cases", endless]) as run:
        try:
            written = out.with_name(".out.csv.partial") / "whole"
            wait_until(lambda: run.poll() or (written.exists() and written.stat().st_size))
            with pytest.raises(NextrankError, match="Another run is writing"):
                batch(*flags)
        finally:
            run.kill()
        assert run.wait(PATIENCE_S) == -signal.SIGKILL
    assert not out.exists()
    batch(*flags)
    assert os.listdir(out.parent) == ["out.csv"]
