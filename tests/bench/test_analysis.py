"""Merging runs, and the figures drawn from them."""

from dataclasses import replace
from itertools import combinations
from math import log2
from statistics import fmean

import pytest

from nextrank_bench import stats
from nextrank_bench.analysis.findings import analyse
from nextrank_bench.errors import BenchError
from tests.bench.scripted import made_up_cases, oracle, replay, write_cases


def pick(rows, **match):
    return [row for row in rows if match.items() <= row.items()]


def with_latency(run, **ms):
    for by_user in list(run.records.values()):
        for record in list(by_user.values()):
            run.add(replace(record, ms=ms[record.backend]))
    return run


def ndcg(rank):
    return 1 / log2(rank + 1) if rank <= 10 else 0


def test_one_name_with_two_models_stays_two_methods(service, cases, tmp_path):
    tuned = replay(service.url, cases, tmp_path / "a", ["hashed", "first"])
    service.listed["hashed"]["model"], service.scorers["hashed"] = "m2", oracle
    other = replay(service.url, cases, tmp_path / "b", ["hashed", "first"])
    found = analyse([tuned, other], 100, reference="hashed (m1)")
    labels = [row["label"] for row in found["quality"]]
    assert labels[3:] == ["hashed (m1)", "first", "hashed (m2)"]
    [test] = pick(found["significance"], label="hashed (m2)", reference="hashed (m1)")
    assert test["difference"] == pytest.approx(1 - found["quality"][3]["ndcg_at_10"])
    with pytest.raises(BenchError, match=r"there are .*hashed \(m2\)"):
        analyse([tuned, other], 100, reference="hashed")


def test_different_candidates_under_one_name_are_never_paired(service, cases, tmp_path):
    one = replay(service.url, cases, tmp_path / "a", ["first"])
    other = replay(
        service.url, write_cases(cases, made_up_cases(seed=1)), tmp_path / "b", ["oracle"]
    )
    paper = replay(service.url, cases, tmp_path / "c", ["hashed"], protocol="paper")
    found = analyse([one, other, paper], 100, reference="first")
    assert pick(found["significance"], reference="first") == []
    assert len({(row["retriever"], row["protocol"]) for row in found["quality"]}) == 3


def test_a_small_run_does_not_shrink_a_large_one(service, cases, tmp_path):
    large = replay(service.url, cases, tmp_path / "a", ["first"], protocol="paper")
    small = replay(service.url, cases, tmp_path / "b", ["oracle"], protocol="paper", users=6)
    rows = analyse([small, large], 100)["quality"]
    assert {(r["label"], r["sample"], r["users"]) for r in rows if r["model"]} == {
        ("first", "", 32),
        ("first", "up to 6 users", 6),
        ("oracle", "up to 6 users", 6),
    }


def test_an_unfinished_run_does_not_shrink_a_finished_one(service, cases, tmp_path):
    whole = replay(service.url, cases, tmp_path / "a", ["first"], protocol="paper")
    service.cost = 0.01
    settings = {"protocol": "paper", "shuffles": 1, "order": "given", "max_cost": 0.1}
    found = analyse(
        [whole, replay(service.url, cases, tmp_path / "b", ["oracle"], **settings)], 100
    )
    assert {(r["label"], r["sample"], r["users"]) for r in found["quality"] if r["model"]} == {
        ("first", "", 32),
        ("first", "unfinished run", 4),
        ("oracle", "unfinished run", 4),
    }
    assert {(r["sample"], r["users"]) for r in found["robustness"]} == {("unfinished run", 3)}


def test_retrievers_compare_alike_whether_run_together_or_apart(service, cases, tmp_path):
    files = [cases, write_cases(cases.with_name("lightgcn.jsonl"), made_up_cases(seed=1))]
    together = [replay(service.url, files, tmp_path / "both", ["hashed"])]
    apart = [replay(service.url, file, tmp_path / file.stem, ["hashed"]) for file in files]
    rows = analyse(together, 100)["retrievers"]
    assert rows == analyse(apart, 100)["retrievers"] == analyse(apart + together, 100)["retrievers"]
    assert [row["mrr"] for row in rows] == [row["mrr"] for row in together[0].summary.rows]


def test_holm_corrects_each_table_as_one_family(service, cases, tmp_path):
    run = replay(service.url, cases, tmp_path / "out", ["oracle", "hashed", "first"], k=[20, 30])
    tests = analyse([run], 100, reference="random")["significance"]
    for reference in ("retriever", "random"):
        family = pick(tests, reference=reference)
        assert [test["family_size"] for test in family] == [6] * 6
        assert [test["p_holm"] for test in family] == stats.holm([test["p"] for test in family])
        assert {test["label"] for test in family if test["significant"]} == {"oracle"}


@pytest.mark.parametrize(
    ("budget_ms", "best", "beats", "headline"),
    [
        (1000, "oracle", True, "Deploy oracle: it beats the retriever."),
        (
            100,
            "first",
            False,
            "Keep your retriever: first is not clearly better, and oracle is too",
        ),
        (1, None, False, "Keep your retriever: no backend is fast enough."),
    ],
)
def test_the_verdict_follows_the_budget(service, cases, tmp_path, budget_ms, best, beats, headline):
    service.scorers["hashed"] = lambda ids: [-score for score in oracle(ids)]
    run = replay(service.url, cases, tmp_path / "out", ["oracle", "first", "hashed"])
    found = analyse([with_latency(run, oracle=500, first=5, hashed=50)], budget_ms)
    [verdict] = found["verdicts"]
    assert (verdict["best"], verdict["beats_retriever"]) == (best, beats)
    assert verdict["headline"].startswith(headline)
    assert ("At any latency the best backend is oracle" in verdict["reasons"]) == (best != "oracle")
    assert [row["label"] for row in pick(found["quality"], pareto=True)] == ["oracle", "first"]


def test_being_significantly_worse_is_not_beating_the_retriever(service, cases, tmp_path):
    service.scorers["hashed"] = lambda ids: [-score for score in oracle(ids)]
    run = with_latency(replay(service.url, cases, tmp_path / "out", ["hashed"]), hashed=1)
    [verdict] = analyse([run], 100)["verdicts"]
    assert verdict["p_holm"] < 0.05
    assert (verdict["beats_retriever"], verdict["deploy"]) == (False, "retriever")
    assert verdict["headline"] == "Keep your retriever: hashed is worse."
    assert "is worse than the retriever" in verdict["reasons"]


def test_slices_split_the_users_and_add_up(service, tmp_path):
    lines = [case | {"target_popularity": n // 4} for n, case in enumerate(made_up_cases())]
    lines[1]["history"] = [lines[1]["target"]]
    file = write_cases(tmp_path / "c.jsonl", lines)
    found = analyse([replay(service.url, file, tmp_path / "o", ["hashed"], protocol="paper")], 100)
    [whole] = pick(found["quality"], label="hashed")
    for by, names in (
        ("history_length", ["1 to 4", "5 to 8", "9 to 12"]),
        ("target_popularity", ["0 to 3", "4 to 6", "7 to 9"]),
        ("target", ["new", "repeat"]),
    ):
        rows = pick(found["slices"], label="hashed", by=by)
        assert [row["slice"] for row in rows] == names
        assert sum(row["users"] * row["mrr"] for row in rows) == pytest.approx(32 * whole["mrr"])


def test_robustness_agrees_with_a_plain_count_of_what_was_sent(service, cases, tmp_path):
    settings = {"protocol": "paper", "shuffles": 2, "order": "given"}
    found = analyse([replay(service.url, cases, tmp_path / "o", ["first"], **settings)], 100)
    ranks = {}
    for request in service.requests:
        user = request["user_id"]
        ranks.setdefault(user, []).append(request["candidates"].index(f"t{user[1:]}") + 1)
    assert all(len(sent) == 4 and sent[3] == sent[0] for sent in ranks.values())
    users = [sent[:3] for sent in ranks.values()]
    informative = [user for user in users if min(user) <= 10]

    def change(users, measure):
        return fmean(abs(measure(a) - measure(b)) for u in users for a, b in combinations(u, 2))

    plain = {
        "mean_ndcg_at_10": fmean(ndcg(rank) for user in users for rank in user),
        "mean_abs_delta_ndcg": change(users, ndcg),
        "hit_flip_rate": change(users, lambda rank: rank <= 10),
        "informative_mean_abs_delta_ndcg": change(informative, ndcg),
        "informative_unchanged_rate": fmean(len(set(user)) == 1 for user in informative),
        "informative_users": len(informative),
        "rerun_mean_abs_delta_ndcg": 0,
    }
    [row] = pick(found["robustness"], ties="as returned")
    assert {name: row[name] for name in plain} == pytest.approx(plain)
    assert [test["pair"] for test in found["order_tests"]] == ["1 vs 0", "2 vs 0", "2 vs 1"]
    expected = fmean(ndcg(user[2]) - ndcg(user[1]) for user in users)
    assert found["order_tests"][2]["difference"] == pytest.approx(expected)


def test_ties_and_noise_are_told_apart_from_order(service, cases, tmp_path):
    service.scorers["first"] = lambda ids: [0] * len(ids)
    service.scorers["hashed"] = lambda ids: [
        s * (-1) ** (len(service.requests) // 6) for s in oracle(ids)
    ]
    run = replay(
        service.url, cases, tmp_path / "o", ["first", "hashed"], shuffles=1, order="given", users=8
    )
    returned, tie_aware, noisy, _ = analyse([run], 100)["robustness"]
    assert returned["mean_abs_delta_ndcg"] > 0 == returned["rerun_rank_changed_rate"]
    assert (tie_aware["mean_abs_delta_ndcg"], tie_aware["informative_unchanged_rate"]) == (0, 1)
    assert noisy["rerun_rank_changed_rate"] == noisy["rerun_mean_abs_delta_ndcg"] == 1
