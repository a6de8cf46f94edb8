"""What the verdict says to deploy."""

import pytest

from nextrank_bench import store
from nextrank_bench.analysis.findings import analyse
from nextrank_bench.analysis.verdict import disagreement
from tests.bench.scripted import by_position, oracle, replay, row_of
from tests.bench.test_analysis import with_latency


def backwards(ids):
    return [-score for score in oracle(ids)]


def offer_rule(service, scorer):
    service.scorers["buy-again"] = scorer
    service.listed["buy-again"] = {"name": "buy-again", "type": "buy-again", "model": "m1"}


@pytest.mark.parametrize(
    ("model", "rule", "headline"),
    [
        (oracle, by_position, "Deploy hashed: it beats the retriever and the simple rules."),
        (oracle, oracle, "Use the simple rule buy-again: hashed is not clearly better."),
        (by_position, oracle, "Use the simple rule buy-again: hashed is worse."),
        (backwards, backwards, "Keep your retriever: hashed is worse."),
    ],
)
def test_a_run_brings_in_the_rules_and_says_who_wins(
    bench, service, cases, tmp_path, model, rule, headline
):
    service.scorers["hashed"], service.about = model, {"default": "hashed"}
    offer_rule(service, rule)
    flags = ["--url", service.url, "--cases", cases, "--k", 20, "--out", tmp_path / "o"]
    assert headline in bench("run", *flags).stdout
    run = store.read_run(tmp_path / "o")
    [kept], [reported] = run.summary.verdicts, analyse([run], 1e6)["verdicts"]
    assert kept == reported | {"budget_ms": None}


def test_the_rules_can_be_left_out(bench, service, cases):
    offer_rule(service, oracle)
    bench("run", "--url", service.url, "--cases", cases, "--k", 20, "--no-baselines")
    assert {request["backend"] for request in service.requests} == {"oracle"}


def test_every_budget_has_the_verdict_that_a_report_for_it_would_give(service, cases, tmp_path):
    offer_rule(service, oracle)
    run = replay(service.url, cases, tmp_path / "o", ["first", "oracle", "buy-again"])
    run = with_latency(run, first=1, oracle=5, **{"buy-again": 50})
    steps = analyse([run], 100)["budgets"]
    assert [(step["budget_ms"], step["deploy"]) for step in steps] == [
        (0, "retriever"),
        (1, "retriever"),
        (5, "oracle"),
        (50, "buy-again"),
    ]
    for step in steps:
        assert analyse([run], step["budget_ms"])["verdicts"] == [step]
    requests = row_of(run, "oracle")["timed_requests"]
    assert f"rests on too few ({requests} requests)" in steps[2]["reasons"]


def test_an_interval_that_seems_to_contradict_its_test_is_explained():
    test = {"difference_ci": {"low": 0.01, "high": 0.2}, "p": 0.02, "family_size": 12}
    assert "among the 12 that were made" in disagreement(test | {"significant": False})
    assert disagreement(test | {"significant": True}) == ""
