import csv
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from nextrank_bench import store
from nextrank_bench.analysis.findings import analyse
from nextrank_bench.errors import BenchError
from nextrank_bench.report import published
from tests.bench.scripted import replay, write_cases, write_export

STORED = Path(__file__).with_name("results_v1")
HOSTILE = "=1+1|<script>alert(1)</script>$\\x$ *a* [b](c) `d` &lt; www.e.test"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_stored_version_1_folder_still_opens(bench, tmp_path):
    printed = bench("report", STORED, "--out", tmp_path, "--published").stdout
    assert "Deploy oracle: it beats the retriever." in printed
    report = json.loads((tmp_path / "report.json").read_text())
    stored = json.loads((STORED / "summary.json").read_text())["rows"]
    for row, before in zip(report["quality"], stored, strict=True):
        for name in ("backend", "users", "failed", "ndcg_at_10", "tie_aware", "latency_ms"):
            assert row[name] == pytest.approx(before[name])
    for name in ("quality", "significance", "slices", "robustness", "order_tests", "verdicts"):
        assert len(table(tmp_path / f"report-{name}.csv")) == len(report[name]) > 0

    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    page = Page(html)
    assert "svg" in page.tags
    assert all(link.startswith("#") for link in page.links)
    assert not re.search(r"url\((?!#)|@import", html)
    for text in (" ".join(page.texts), (tmp_path / "report.md").read_text(encoding="utf-8")):
        for phrase in (
            "The reversed control shows how much",
            "A target that is also in the user's history counts like any other",
            "Published Table 2: NDCG@10, Amazon 2023 Books",
            "not the same cases",
            "Failed requests",
            "Cost per 1,000 requests",
            "count over the histories",
        ):
            assert phrase in text
    assert report["runs"][0]["bundle"]["repeats"] == "mask"
    assert "mask" in page.texts


def test_a_stored_version_2_folder_still_opens():
    run = store.read_run(STORED.with_name("results_v2"))
    found, kept = analyse([run], 100), run.summary
    for rows, before in ((found["quality"], kept.rows), (found["scenarios"], kept.scenarios)):
        for row, old in zip(rows, before, strict=True):
            figures = {name: value for name, value in old.items() if not isinstance(value, dict)}
            assert {name: row[name] for name in figures} == pytest.approx(figures)


def test_names_stay_text_and_a_leak_is_marked(bench, service, cases, tmp_path):
    service.scorers[HOSTILE] = service.scorers["oracle"]
    service.listed[HOSTILE] = {"name": HOSTILE, "model": HOSTILE}
    service.bundle = {"version": HOSTILE, "holdout": "none", "repeats": "keep"}
    flags = ["--backends", HOSTILE, "--dataset", HOSTILE, "--retriever", "[/bold]", "--k", 20]
    printed = bench("run", "--url", service.url, "--cases", cases, *flags, "--out", tmp_path / "r")
    assert "Possibly leaked" in printed.stdout
    assert "[/bold]" in printed.stdout
    bench("report", tmp_path / "r", "--out", tmp_path, "--budget-ms", 1e6)

    markdown = (tmp_path / "report.md").read_text(encoding="utf-8")
    rendered = Page(MarkdownIt().enable("table").render(markdown))
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not rendered.tags & {"script", "a", "em", "code"}
    assert "alert(1)" not in page.texts
    for texts in (page.texts, rendered.texts):
        assert HOSTILE in texts
        assert any("possibly leaked: do not rely on it" in text for text in texts)
        assert not any("Published" in text for text in texts)
    row = table(tmp_path / "report-quality.csv")[-1]
    assert row["backend"] == row["model"] == row["dataset"] == f"'{HOSTILE}"


def test_runs_with_one_user_or_no_answers_still_make_a_report(bench, service, tmp_path):
    line = {"user_id": "u", "history": [], "target": "t", "retrieved": [*"abcdefghijk", "t"]}
    file = write_cases(tmp_path / "c.jsonl", [line])
    service.tamper = lambda request, _: request["backend"] == "first" and (503, {"code": "down"})
    replay(service.url, file, tmp_path / "runs/a", ["oracle", "first"], k=[5, 20], shuffles=1)
    replay(service.url, file, tmp_path / "runs/b", ["first"], protocol="paper")
    bench("report", tmp_path / "runs", tmp_path / "runs/a", "--out", tmp_path, "--budget-ms", 1e6)
    verdicts = json.loads((tmp_path / "report.json").read_text())["verdicts"]
    assert [(v["best"], v["lift"], v["beats_retriever"]) for v in verdicts] == [
        (None, None, False),
        ("oracle", None, False),
        (None, None, False),
    ]


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("summary.json", lambda text: text.replace(": 1,", ": 3,", 1), "format version 3"),
        ("summary.json", lambda text: text[:100], "summary.json is damaged"),
        ("requests.jsonl", lambda text: text.replace("\n", "\n{}\n", 1), "line 2: user"),
    ],
)
def test_a_damaged_folder_is_explained(bench, tmp_path, name, spoil, message):
    path = shutil.copytree(STORED, tmp_path / "run") / name
    path.write_text(spoil(path.read_text()))
    with pytest.raises(BenchError, match=message):
        bench("report", tmp_path / "run", "--out", tmp_path / "out")


def test_neither_report_overwrites_the_other(bench, tmp_path):
    commands = {"offline": ["report", STORED], "online": ["online", write_export(tmp_path / "x")]}
    for kind, other in (("offline", "online"), ("online", "offline")):
        folder = tmp_path / kind
        bench(*commands[kind], "--out", folder)
        before = {path.name: path.read_bytes() for path in folder.iterdir()}
        with pytest.raises(BenchError, match=f"holds an {kind} report.* such as .*{other}-report"):
            bench(*commands[other], "--out", folder)
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    assert bench(*commands["online"], "--out", tmp_path / "online").exit_code == 0


def test_a_study_refuses_an_online_report_s_folder_before_it_runs(bench, tmp_path):
    bench("online", write_export(tmp_path / "export"), "--out", tmp_path / "out")
    study = tmp_path / "study.toml"
    study.write_text(
        'format_version = 1\n[domains.shop]\nurl = "unused"\ncases.mine = "absent.jsonl"\n'
        '[parts.main]\nretrievers = ["mine"]\nbackends = ["oracle"]\n'
    )
    with pytest.raises(BenchError, match="holds an online report"):
        bench("study", study, "--out", tmp_path / "out")


def test_cases_are_not_called_users_and_first_choices_are_defined(bench, service, tmp_path):
    lines = [
        {"user_id": n % 3, "time": n, "history": [f"t{n % 4}"], "target": "t0", "retrieved": ids}
        for n, ids in enumerate([["a", "t0"]] * 12)
    ]
    file = write_cases(tmp_path / "c.jsonl", lines)
    replay(service.url, file, tmp_path / "run", ["oracle"], shuffles=1, order="given")
    bench("report", tmp_path / "run", "--out", tmp_path)
    text = (tmp_path / "report.md").read_text(encoding="utf-8")
    for phrase in (
        "12 cases of 3 users",
        "first choices (9 cases)",
        "A first choice is a target that was not in the user's history",
        "NDCG@10 over all cases",
        "| Backend | Order | K | Cases |",
        "| Inf. cases |",
        "| given | 20 | 12 |",
    ):
        assert phrase in text


def test_a_folder_without_results_is_explained(bench, tmp_path):
    with pytest.raises(BenchError, match="holds no results"):
        bench("report", tmp_path / "absent", "--out", tmp_path / "out")


def test_published_figures_give_the_lifts_that_the_paper_implies():
    lifts = []
    for domain in ("Movies_and_TV", "video-games", "Books"):
        [figures] = published.beside(domain, 2)
        at_200 = {row[0].text: float(row[4].text) for row in figures.rows}
        lifts.append(round(at_200["GPT-6-Sol (L)"] / at_200["SASRec"], 2))
    assert lifts == [1.03, 1.51, 2.23]
    assert published.beside("scientific", 2) == published.beside("", 1) == []
