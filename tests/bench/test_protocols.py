"""What the bench sends, and how it counts the answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextrank_bench.case_line import parse_case
from nextrank_bench.errors import BenchError
from nextrank_bench.protocols import present, ranks_in_list
from tests.bench.scripted import made_up_cases, replay, row_of, write_cases


def sent(service, backend):
    return {r["user_id"]: r["candidates"] for r in service.requests if r["backend"] == backend}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 39), min_size=1, max_size=6), st.integers(1, 50), st.integers(0, 2))
def test_a_paper_set_is_the_targets_and_the_best_others(targets, k, shuffle):
    line = {"history": [], "targets": list(targets), "retrieved": list(range(40))}
    case = parse_case(line, 1, needs_list=True)
    candidates, indices = present(case, "paper", k, 0, shuffle)
    expected = sorted([*sorted(targets), *(n for n in range(40) if n not in targets)][:k])
    assert sorted(map(int, candidates)) == expected
    assert [int(candidates[index]) for index in indices] == sorted(targets)[:k]
    ranks = [rank for rank, n in enumerate(expected, 1) if n in targets]
    assert ranks_in_list(case.retriever_ranks, 40, "paper", k) == ranks


def test_natural_sends_the_real_top_k_with_fallback_and_caches_off(service, cases, tmp_path):
    run = replay(service.url, cases, tmp_path / "out", ["first", "oracle"])
    covered = {
        case["user_id"]: case["retrieved"][:20]
        for case in made_up_cases()
        if case["target"] in case["retrieved"][:20]
    }
    assert sent(service, "first") == sent(service, "oracle") == covered
    assert {(r["order"], r["fallback"], r["cache"]) for r in service.requests} == {
        ("canonical", False, False)
    }
    best = row_of(run, "oracle")
    assert (best["users"], best["coverage"]) == (len(covered), len(covered) / 40)
    assert (best["ndcg_at_10"], best["all_users"]["ndcg_at_10"]) == (1, len(covered) / 40)
    assert row_of(run, "first")["mrr"] == row_of(run, "retriever")["mrr"]
    assert best["lift"] == pytest.approx(1 / row_of(run, "retriever")["ndcg_at_10"])
    assert 1 < best["lift_ci"]["low"] < best["lift"] < best["lift_ci"]["high"]
    assert best["backend_latency_ms"]["p50"] == 0.25


@pytest.mark.parametrize("protocol", ["paper", "natural"])
def test_controls_equal_backends_that_really_rank_that_way(service, tmp_path, protocol):
    lines = made_up_cases()
    for line in lines:  # names that tell the retriever's rank
        ids = [f"{place}" for place in range(30)]
        if line["target"] in line["retrieved"]:
            line["target"] = ids[line["retrieved"].index(line["target"])]
        line["retrieved"] = ids
    service.scorers["first"] = lambda ids: [-int(id) for id in ids]
    service.scorers["hashed"] = lambda ids: [int(id) for id in ids]
    file = write_cases(tmp_path / "c.jsonl", lines)
    run = replay(
        service.url, file, tmp_path / "o", ["first", "hashed"], protocol=protocol, k=[15, 50]
    )
    for k in (15, 50):
        for backend, control in (("first", "retriever"), ("hashed", "reversed")):
            for metric in ("ndcg_at_10", "hr_at_10", "mrr"):
                assert row_of(run, backend, k=k)[metric] == row_of(run, control, k=k)[metric]


def test_paper_shuffles_alike_for_every_backend_and_by_the_seed(service, cases, tmp_path):
    replay(service.url, cases, tmp_path / "a", ["first", "oracle"], protocol="paper")
    shown = sent(service, "first")
    assert shown == sent(service, "oracle")
    assert len(shown) == 32
    assert {request["order"] for request in service.requests} == {"given"}
    assert len({candidates.index(f"t{user[1:]}") for user, candidates in shown.items()}) > 10
    replay(service.url, cases, tmp_path / "b", ["hashed"], protocol="paper", seed=1)
    for user, candidates in sent(service, "hashed").items():
        assert candidates != shown[user]
        assert sorted(candidates) == sorted(shown[user])


def test_paper_leaves_out_targets_below_the_top_200(service, tmp_path):
    ids = [str(n) for n in range(1, 203)]
    lines = [{"user_id": t, "history": [], "target": t, "retrieved": ids} for t in ("200", "201")]
    file = write_cases(tmp_path / "c.jsonl", lines)
    run = replay(service.url, file, tmp_path / "out", ["first"], protocol="paper")
    assert list(sent(service, "first")) == ["200"]
    assert row_of(run, "first")["coverage"] == 0.5


def test_a_smaller_cap_picks_a_subset_whatever_the_line_order(service, cases, tmp_path):
    backwards = write_cases(tmp_path / "backwards.jsonl", made_up_cases()[::-1])
    replay(service.url, cases, tmp_path / "a", ["first"], users=5)
    replay(service.url, backwards, tmp_path / "b", ["oracle"], users=10)
    replay(service.url, cases, tmp_path / "c", ["hashed"], users=5, seed=3)
    few, more, others = (set(sent(service, name)) for name in ("first", "oracle", "hashed"))
    assert (len(few), len(more)) == (5, 10)
    assert few < more
    assert others != few


def test_several_retrievers_share_the_users_eligible_under_all(service, cases, tmp_path):
    both = [made_up_cases(), made_up_cases(seed=1)]
    other = write_cases(cases.with_name("lightgcn.jsonl"), both[1])
    run = replay(service.url, [cases, other], tmp_path / "out", ["first"])
    shared = set.intersection(
        *({c["user_id"] for c in lines if c["target"] in c["retrieved"][:20]} for lines in both)
    )
    assert set(sent(service, "first")) == shared
    for retriever in ("sasrec", "lightgcn"):
        row = row_of(run, "first", retriever=retriever)
        assert (row["users"], row["all_users"]["mrr"]) == (len(shared), None)


def test_unscored_candidates_tie_unless_a_shortlist_ordered_them(service, tmp_path):
    line = {"user_id": "u", "history": [], "target": "t", "retrieved": ["a", "t", "b"]}
    service.scorers["first"] = service.scorers["hashed"] = lambda ids: [1, None, None]
    service.listed["hashed"]["shortlist"] = {"backend": "first", "size": 1}
    file = write_cases(tmp_path / "c.jsonl", [line])
    run = replay(service.url, file, tmp_path / "out", ["first", "hashed"])
    assert row_of(run, "first")["tie_aware"]["mrr"] == pytest.approx((1 / 2 + 1 / 3) / 2)
    assert row_of(run, "hashed")["tie_aware"]["mrr"] == 1 / 2


def test_a_k_that_covers_nobody_gives_empty_rows(service, tmp_path):
    line = {"user_id": "u", "history": [], "target": "t", "retrieved": ["a", "b", "t"]}
    file = write_cases(tmp_path / "c.jsonl", [line])
    run = replay(service.url, file, tmp_path / "a", ["first"], k=[2, 3])
    assert [row_of(run, "first", k=k)["mrr"] for k in (2, 3)] == [None, 1 / 3]
    with pytest.raises(BenchError, match="no user's target"):
        replay(service.url, file, tmp_path / "b", ["first"], k=[2])
