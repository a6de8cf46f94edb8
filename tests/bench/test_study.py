import json
from pathlib import Path

import pytest

from nextrank.engine.selection import select
from nextrank.settings import load_settings
from nextrank_bench.errors import BenchError
from nextrank_bench.report import sections
from nextrank_bench.study import read_study
from tests.bench.scripted import made_up_cases, write_cases
from tests.support.server import free_port

BENCH = Path(__file__).resolve().parents[2] / "bench"
STUDY = """
format_version = 1
reference = "later"

[domains.shop]
url = "{url}"
cases.sasrec = "shop/cases/sasrec.jsonl"
cases.lightgcn = "shop/cases/lightgcn.jsonl"

[domains.closed]
url = "http://127.0.0.1:{unused_port}"
cases.sasrec = "shop/cases/sasrec.jsonl"

[parts.main]
retrievers = ["sasrec"]
backends = ["oracle", "first", "later"]
k = [20]
users = 5

[parts.both]
domains = ["shop"]
retrievers = ["sasrec", "lightgcn"]
backends = ["oracle"]
k = [20]
users = 4
"""


@pytest.fixture
def study(service, cases, tmp_path, monkeypatch):
    monkeypatch.setattr(sections.Plotter, "frontier", lambda *_: "")  # slow, and tested elsewhere
    path = tmp_path / "study.toml"
    path.write_text(STUDY.format(url=service.url, unused_port=free_port()), encoding="utf-8-sig")
    return path


def test_what_is_not_on_is_listed_and_can_join_later(bench, service, study, cases, tmp_path):
    printed = bench("study", study, "--out", tmp_path / "out").stdout
    assert "Skipped on shop, as they are not on: later." in printed
    assert "Skipped closed: cannot reach" in printed
    assert "lightgcn.jsonl, not found" in printed
    assert (
        "Not run on shop: later (main); oracle (both)." in (tmp_path / "out/report.md").read_text()
    )
    assert len(service.requests) == 10

    write_cases(cases.with_name("lightgcn.jsonl"), made_up_cases(seed=1))
    service.scorers["later"] = service.scorers["hashed"]
    service.listed["later"] = {"name": "later", "model": "m1"}
    del service.listed["first"]
    bench("study", study, "--out", tmp_path / "out")
    assert len(service.requests) == 10 + 5 + 2 * 4
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["notes"] == ["Not run on closed: oracle, first, later (main)."]
    against_later = {row["label"] for row in report["significance"] if row["reference"] == "later"}
    assert against_later == {"oracle", "first"}
    assert {row["retriever"] for row in report["retrievers"]} == {"sasrec", "lightgcn"}


def test_max_cost_covers_the_whole_study(bench, service, study, tmp_path):
    service.cost = 0.01
    for listed in service.listed.values():
        listed["type"] = "jev"
    for _ in range(2):
        printed = bench("study", study, "--out", tmp_path / "out", "--max-cost", 0.075).stdout
        assert len(service.requests) == 7
        assert "stopped at --max-cost" in printed


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("users = 5", "user = 5", "parts.main.user: Extra inputs"),
        ("users = 5", "shuffles = -1", "shuffles: .*greater than or equal to 0"),
        ('domains = ["shop"]', 'domains = ["shp"]', r"no \[domains.shp\]"),
        ('domains = ["shop"]', "", "domains.closed has no cases for lightgcn"),
        ('"later"]', '"../x"]', "parts.main.backends.2"),
        ("k = [20]", "k = [20", "line"),
    ],
)
def test_a_mistake_in_the_file_is_named(study, old, new, message):
    study.write_text(study.read_text(encoding="utf-8-sig").replace(old, new))
    with pytest.raises(BenchError, match=message):
        read_study(study)


def test_the_service_file_describes_the_methods_that_the_bundle_does_not():
    study = read_study(BENCH / "study.toml")
    assert (len(study.domains), len(study.parts["main"].backends)) == (3, 10)
    methods = {name for part in study.parts.values() for name in part.backends}
    others = sorted(methods - {"sasrec", "dcnv2"})
    settings = load_settings({"config": BENCH / "study-service.toml", "backends": others})
    assert select(settings, [], {}).specs.keys() >= set(others) == settings.backends.keys()
