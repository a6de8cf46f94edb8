"""The command against the real service."""

import json
import random
import subprocess
import sys

import ir_measures
import numpy as np
import pytest
from ir_measures import RR, Success, nDCG

from nextrank.backends.base import Backend, Scores, Traits
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.errors import BackendError
from nextrank_bench import store
from nextrank_bench.analysis.findings import analyse
from nextrank_bench.cases import read_cases
from nextrank_bench.errors import BenchError
from nextrank_bench.protocols import present
from nextrank_bench.settings import PROTOCOL_ORDER, CasesSource
from tests.bench.scripted import Service, replay, row_of, serving, write_cases
from tests.support.server import free_port, serve

WORDS = ("camp", "stove", "lamp", "tent", "boot", "rope", "pan", "knife", "map", "flask", "tarp")
ROW_FIELDS = {
    *("dataset", "retriever", "backend", "model", "k", "protocol", "order", "users", "coverage"),
    *("failed", "ndcg_at_10", "hr_at_10", "mrr", "latency_ms"),
}


class Constant(Backend):
    traits = Traits("score", needs="nothing", needs_history=False)
    model = "constant"

    async def score(self, query):
        if query.user_id == "unlucky":
            raise BackendError("no luck")
        return Scores(np.zeros(len(query.candidates)))


class FavoursFirst(Backend):
    traits = Traits("score", needs="nothing", needs_history=False, order_sensitive=True)
    model = "biased"

    async def score(self, query):
        return Scores(-np.arange(len(query.candidates), dtype=float))


@pytest.fixture(scope="module")
def client():
    kinds = {"constant": Constant, "biased": FavoursFirst}
    with serve(
        {name: kind(BackendSettings(), Resources()) for name, kind in kinds.items()}
    ) as http:
        yield http


@pytest.fixture
def url(client):
    return str(client.base_url)


@pytest.fixture
def titled(tmp_path):
    rng = random.Random(0)
    items = [{"id": n, "title": " ".join(rng.sample(WORDS, 3))} for n in range(200)]
    lines = []
    for user in range(30):
        retrieved = rng.sample(items, 30)
        target = rng.choice(retrieved)
        history = [rng.choice(items), {"title": target["title"].split()[0]}]
        lines.append(
            {"user_id": user, "history": history, "target": target, "retrieved": retrieved}
        )
    return write_cases(tmp_path / "camp/cases.jsonl", lines)


def check_against_ir_measures(client, file, folder, protocol, k):
    """Asks again for each replayed user, and has ir-measures score the whole rankings."""
    run = replay(
        str(client.base_url), file, folder, ["lexical"], protocol=protocol, k=[k], users=40
    )
    replayed = run.chosen(0, k)
    relevant, rankings = {}, {}
    for case in read_cases(CasesSource.named(file)).cases:
        if case.user_id in replayed:
            body = {
                "history": case.history,
                "candidates": present(case, protocol, k, seed=0).candidates,
                "backend": "lexical",
                "order": PROTOCOL_ORDER[protocol],
            }
            results = client.post("/rerank", json=body).json()["results"]
            relevant[case.user_id] = {case.targets[0]: 1}
            rankings[case.user_id] = {result["id"]: -i for i, result in enumerate(results)}
    measures = {"ndcg_at_10": nDCG @ 10, "hr_at_10": Success @ 10, "mrr": RR}
    theirs = ir_measures.calc_aggregate(measures.values(), relevant, rankings)
    for name, measure in measures.items():
        assert row_of(run, "lexical")[name] == pytest.approx(theirs[measure], abs=1e-9)
    assert row_of(run, "lexical")["ndcg_at_10"] > row_of(run, "random")["ndcg_at_10"]


@pytest.mark.parametrize("protocol", ["natural", "paper"])
def test_metrics_agree_with_ir_measures(client, titled, tmp_path, protocol):
    check_against_ir_measures(client, titled, tmp_path / "out", protocol, k=20)


def test_metrics_agree_with_ir_measures_on_real_data(shared_data, tmp_path):
    folder = shared_data / "scientific"
    with serve(enabled_backends=["lexical"], catalog=folder / "items.jsonl.gz") as client:
        check_against_ir_measures(client, folder / "cases.jsonl.gz", tmp_path, "natural", k=200)


def test_a_constant_model_scores_as_chance_though_the_target_comes_first(bench, url, tmp_path):
    ids = ["target", *(f"i{n}" for n in range(19))]
    users = [*range(150), "unlucky"]
    lines = [{"user_id": u, "history": ["h"], "target": "target", "retrieved": ids} for u in users]
    file = write_cases(tmp_path / "c.jsonl", lines)
    flags = f"--url {url} --backends constant --k 20 --protocol paper".split()
    printed = bench("run", *flags, "--cases", file, "--out", tmp_path / "out").stdout
    row = row_of(store.read_run(tmp_path / "out"), "constant")
    chance = {"hr_at_10": 0.5, "ndcg_at_10": 0.227, "mrr": 0.180}
    assert row["tie_aware"] == pytest.approx(chance, abs=0.0005)
    assert {name: row[name] for name in chance} == pytest.approx(chance, abs=0.1)
    assert (row["failed"], row["users"]) == (1, 150)
    assert "constant failed 1 of 151 requests with backend_failed" in printed


def test_a_repeat_purchase_counts_like_any_other_target(url, tmp_path):
    seen = {"history": [{"title": "a"}, {"title": "b"}], "target": "a"}
    lines = [
        {"user_id": "kept", **seen, "retrieved": [{"title": title} for title in "acd"]},
        {"user_id": "masked", **seen, "retrieved": ["c", "d"]},
    ]
    run = replay(
        url, write_cases(tmp_path / "c.jsonl", lines), tmp_path / "o", ["passthrough", "lexical"]
    )
    for backend in ("passthrough", "lexical", "retriever"):
        row = row_of(run, backend)
        assert (row["users"], row["repeat_targets"], row["coverage"], row["mrr"]) == (1, 1, 0.5, 1)
    assert run.summary.cases[0].repeat_targets == 2


def test_canonical_order_removes_what_a_biased_backend_loses_to_shuffles(url, titled, tmp_path):
    run = replay(url, titled, tmp_path / "out", ["biased"], protocol="paper", shuffles=2, users=10)
    rows = {row["order"]: row for row in analyse([run], 100)["robustness"]}
    assert rows["given"]["mean_abs_delta_ndcg"] > 0.1
    assert rows["canonical"]["mean_abs_delta_ndcg"] == 0
    assert rows["given"]["rerun_rank_changed_rate"] == 0


def test_summary_has_the_documented_shape(bench, url, titled, tmp_path):
    flags = f"--url {url} --backends passthrough --k 20,10 --users 4 --retriever bm25".split()
    bench("run", *flags, "--cases", titled, "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["format_version"], summary["settings"]["k"]) == (2, [10, 20])
    assert summary["service"]["limits"]["max_candidates"] == 5000
    names = ["random", "retriever", "reversed", "passthrough"]
    assert [row["backend"] for row in summary["rows"]] == names * 2
    for row in summary["rows"]:
        assert row.keys() >= ROW_FIELDS
        assert list(row["latency_ms"]) == ["p25", "p50", "p75", "p99"]
        assert (row["dataset"], row["retriever"]) == ("camp", "bm25")


def test_a_quick_look_needs_no_folder(bench, url, titled):
    result = bench("run", "--url", url, "--cases", titled, "--backends", "lexical", "--users", 3)
    assert result.exit_code == 0
    assert result.stdout.count("  lexical  ") == result.stdout.count("reversed") == 4


def test_the_first_api_key_is_sent_and_never_stored(titled, tmp_path, monkeypatch):
    with serve(enabled_backends=["lexical"], api_keys=["s3cret"]) as guarded:
        with pytest.raises(BenchError, match="NEXTRANK_API_KEYS"):
            replay(str(guarded.base_url), titled, tmp_path / "out", ["lexical"], users=2)
        monkeypatch.setenv("NEXTRANK_API_KEYS", " s3cret, other")
        run = replay(str(guarded.base_url), titled, tmp_path / "out", ["lexical"], users=2)
    assert row_of(run, "lexical")["users"] == 2
    assert not any(b"s3cret" in path.read_bytes() for path in (tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--backends nope", "no backend 'nope'; it has constant"),
        ("--backends random", "is a control"),
        ("--backends ,", "--backends: "),
        ("--backends lexical --k 20,x", "--k: .*integer"),
        ("--backends lexical --users 0", "--users: .*greater than 0"),
        ("--backends lexical --max-cost nan", "--max-cost: .*finite"),
        ("--backends lexical --dataset a --dataset b", "once for each --cases"),
    ],
)
def test_a_bad_flag_is_named(bench, url, titled, flags, message):
    with pytest.raises(BenchError, match=message):
        bench("run", "--url", url, "--cases", titled, *flags.split())


def test_a_wrong_url_is_explained(titled, tmp_path):
    with serving(Service()) as other, pytest.raises(BenchError, match="root of a nextrank"):
        replay(f"{other.url}/rerank", titled, tmp_path / "out", ["lexical"])
    with pytest.raises(BenchError, match="is `nextrank serve` there"):
        replay(f"127.0.0.1:{free_port()}", titled, tmp_path / "out", ["lexical"])
    assert not (tmp_path / "out").exists()


def test_the_bench_imports_the_readers_but_nothing_that_ranks():
    code = "import sys, nextrank_bench.cli, nextrank_bench.report.writing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    folders = {name.split(".")[1] for name in loaded if name.startswith("nextrank.")}
    assert folders <= {"data", "errors", "numeric", "schema", "telemetry", "text"}


def test_controls_match_the_reference_figures(service, shared_data, tmp_path):
    service.listed["first"]["type"] = "jev"  # so that a limit of zero sends nothing
    file = shared_data / "video-games/cases.jsonl.gz"
    run = replay(service.url, file, tmp_path / "out", ["first"], protocol="paper", max_cost=0)
    assert [round(row["ndcg_at_10"], 3) for row in run.summary.rows[:3]] == [0.227, 0.089, 0.762]
