"""The advice when backends fail or lose, or when the user has no retriever."""

import pytest

from nextrank_bench import store
from nextrank_bench.analysis.findings import analyse
from nextrank_bench.report import tables
from tests.bench.scripted import by_position, made_up_cases, oracle, replay, write_cases
from tests.bench.test_analysis import with_latency
from tests.bench.test_decision import backwards, offer_rule


def verdict_of(run, budget_ms=1e6):
    [verdict] = analyse([run], budget_ms)["verdicts"]
    return verdict


def fail(service, backend, users):
    def tamper(request, _):
        if request["backend"] == backend and int(request["user_id"][1:]) in users:
            return 502, {"code": "backend_error"}
        return None

    service.tamper = tamper


def offer(service, name, scorer):
    service.scorers[name] = scorer
    service.listed[name] = {"name": name, "type": name, "model": name}


def bold(table):
    return [row[0].text for row in table.rows if row[1].strong]


@pytest.fixture
def hundred(tmp_path):
    """Return a file with 100 cases whose target is among the candidates."""
    return write_cases(tmp_path / "mine.jsonl", made_up_cases(users=125, depth=20))


@pytest.mark.parametrize(
    ("failing", "failed", "deploy", "headline"),
    [
        (range(2), 1, "oracle", "Deploy oracle: it beats the retriever."),
        (
            range(35),
            28,
            "retriever",
            "Keep your retriever: no reliable backend beats it. "
            "oracle scores higher, but failed 28% of its requests.",
        ),
    ],
)
def test_a_backend_that_fails_more_than_one_in_a_hundred_is_not_deployed(
    service, hundred, tmp_path, failing, failed, deploy, headline
):
    fail(service, "oracle", failing)
    found = analyse([replay(service.url, hundred, tmp_path / "o", ["oracle"])], 1e6)
    [verdict] = found["verdicts"]
    assert (verdict["headline"], verdict["deploy"]) == (headline, deploy)
    assert verdict["ready"] == (deploy == "oracle")
    assert f"oracle failed {failed} of 100 requests (backend_error)" in verdict["cautions"][0]
    assert bold(tables.quality(found["quality"], "ndcg_at_10")) == [deploy]


def test_a_reliable_backend_is_deployed_in_place_of_one_that_fails(service, cases, tmp_path):
    service.scorers["hashed"] = oracle
    fail(service, "oracle", range(8))
    run = with_latency(
        replay(service.url, cases, tmp_path / "o", ["oracle", "hashed"]), oracle=1, hashed=5
    )
    assert verdict_of(run)["headline"] == "Deploy hashed: it beats the retriever."


@pytest.mark.parametrize(
    ("backends", "advice"),
    [
        (["hashed", "oracle"], "Deploy oracle: it beats the retriever."),
        (["hashed"], "There is no verdict: no backend answered."),
    ],
)
def test_a_backend_that_failed_every_request_is_named(service, cases, tmp_path, backends, advice):
    fail(service, "hashed", range(40))
    verdict = verdict_of(replay(service.url, cases, tmp_path / "o", backends))
    assert verdict["headline"] == f"{advice} hashed failed every request."


def test_resuming_does_not_hide_that_a_backend_failed(service, hundred, tmp_path):
    for failing in (range(35), ()):
        fail(service, "oracle", failing)
        replay(service.url, hundred, tmp_path / "o", ["oracle"])
    verdict = verdict_of(store.read_run(tmp_path / "o"))
    assert not verdict["ready"]
    assert "First find out why oracle failed" in verdict["headline"]
    assert "failed 28 of 100 requests at first" in verdict["cautions"][0]


def test_speed_is_not_blamed_and_no_loser_is_bold_when_nothing_wins(service, cases, tmp_path):
    service.scorers["hashed"] = backwards
    run = with_latency(replay(service.url, cases, tmp_path / "o", ["hashed"]), hashed=500)
    found = analyse([run], 100)
    [verdict], rows = found["verdicts"], found["quality"]
    assert verdict["headline"] == "Keep your retriever: no backend beats it."
    assert "is worse than the retriever" in verdict["reasons"]
    assert "best" not in verdict["reasons"]
    assert bold(tables.quality(rows, "ndcg_at_10")) == ["retriever"]
    others = [*tables.significance(found["significance"], rows), *tables.latency(rows)]
    assert [bold(table) for table in others] == [[], [], []]


def test_a_leaked_backend_that_loses_is_not_called_the_best(service, cases, tmp_path):
    service.scorers["hashed"], service.bundle = backwards, {"holdout": "none"}
    verdict = verdict_of(replay(service.url, cases, tmp_path / "o", ["hashed"]))
    assert verdict["possibly_leaked"]
    assert verdict["headline"] == "Keep your retriever: hashed is worse."


def test_passthrough_is_a_control(service, cases, tmp_path):
    offer(service, "passthrough", by_position)
    service.scorers["hashed"] = backwards
    found = analyse([replay(service.url, cases, tmp_path / "a", ["passthrough", "hashed"])], 1e6)
    assert found["verdicts"][0]["headline"] == "Keep your retriever: hashed is worse."
    assert [test["label"] for test in found["significance"]] == ["hashed"]
    assert [row["label"] for row in found["quality"] if row["pareto"]] == ["hashed"]
    alone = verdict_of(replay(service.url, cases, tmp_path / "b", ["passthrough"]))
    assert alone["headline"].startswith("There is no verdict: passthrough only keeps the order")


@pytest.mark.parametrize(
    ("name", "fields", "backend", "headline"),
    [
        ("sasrec", {}, "oracle", "Deploy oracle: it beats nextrank's own sasrec."),
        ("sasrec", {}, "hashed", "Use nextrank's own sasrec alone: hashed is worse."),
        ("sasrec", {}, "sasrec", "Use nextrank's own sasrec alone: no backend beats it."),
        ("retriever", {}, "hashed", "Keep your retriever: hashed is worse."),
        (
            "retriever",
            {"retriever": "nextrank"},
            "hashed",
            "Use nextrank's own retriever alone: hashed is worse.",
        ),
    ],
)
def test_nextrank_s_own_lists_are_not_called_yours(
    service, tmp_path, name, fields, backend, headline
):
    offer(service, "sasrec", by_position)
    service.scorers["hashed"] = backwards
    lines = [case | fields for case in made_up_cases()]
    file = write_cases(tmp_path / f"model/cases/{name}.jsonl", lines)
    (tmp_path / "model/manifest.json").write_text("{}")
    replay(service.url, file, tmp_path / "o", [backend])
    assert verdict_of(store.read_run(tmp_path / "o"))["headline"] == headline


@pytest.mark.parametrize(
    ("finds", "rules", "ready", "headline"),
    [
        (True, ["buy-again"], True, "Deploy oracle: it beats the simple rules."),
        (True, [], False, "oracle scores best, but there is no retriever or rule that it beats."),
        (False, ["buy-again"], False, "Deploy nothing yet: no backend scores clearly above zero."),
    ],
)
def test_cases_without_lists_have_no_retriever_to_keep_or_beat(
    service, tmp_path, finds, rules, ready, headline
):
    def recommend(request):
        found = "t" if finds and request["backend"] == "oracle" else "x"
        return 200, {"backend": request["backend"], "results": [{"id": found}]}

    offer_rule(service, oracle)
    service.about, service.rerank = {"scenarios": []}, recommend
    lines = [{"user_id": n, "history": ["h"], "targets": ["t"]} for n in range(20)]
    file = write_cases(tmp_path / "c.jsonl", lines)
    run = replay(service.url, file, tmp_path / "o", ["oracle", *rules], protocol="catalog")
    verdict = verdict_of(run)
    assert (verdict["headline"], verdict["ready"]) == (headline, ready)
    assert verdict["deploy"] == ("oracle" if finds else None)


@pytest.mark.parametrize(
    ("backend", "seen", "caution"),
    [
        ("oracle", slice(None), "Only 10% of the top picks of oracle were new to the user"),
        ("first", slice(None), "Only 0% of the top picks of the retriever were new to the user"),
        ("oracle", slice(2), None),
    ],
)
def test_the_decision_says_when_few_picks_are_new(bench, service, tmp_path, backend, seen, caution):
    ids = [f"i{n}" for n in range(12)]
    line = {"history": ids[seen], "target": "t", "retrieved": [*ids, "t"]}
    file = write_cases(tmp_path / "c.jsonl", [line | {"user_id": n} for n in range(20)])
    flags = ["--url", service.url, "--cases", file, "--backends", backend, "--k", 20]
    printed = bench("run", *flags, "--out", tmp_path / "o").stdout
    cautions = verdict_of(store.read_run(tmp_path / "o"))["cautions"]
    assert [text.partition(";")[0] for text in cautions] == ([caution] if caution else [])
    assert all(text in printed for text in cautions)
