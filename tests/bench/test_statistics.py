"""The batched statistics and closed-form metrics, against their plain versions."""

from itertools import combinations

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from nextrank_bench import metrics, stats


def at_ranks(*lists):
    return metrics.measure(tuple((rank, rank) for rank in ranks) for ranks in lists)


def p_value(differences, users=None):
    users = np.arange(len(differences)) if users is None else users
    return stats.sign_flip_p(stats.sign_flipped(differences[:, None], users)[:, 0])


@pytest.fixture(scope="module")
def paired():
    rng = np.random.default_rng(1)
    base = rng.integers(1, 25, (150, 1))
    better = np.maximum(base - rng.integers(-6, 9, (150, 1)), 1)
    return at_ranks(*better).ndcg_at_10, at_ranks(*base).ndcg_at_10


@pytest.mark.parametrize("combine", [np.subtract, np.divide])
def test_intervals_agree_with_scipy(paired, combine):
    plain = scipy.stats.bootstrap(
        paired,
        lambda a, b, axis: combine(a.mean(axis), b.mean(axis)),
        paired=True,
        method="percentile",
        rng=np.random.default_rng(5),
    ).confidence_interval
    means = stats.bootstrap_means(np.column_stack(paired), np.arange(150))
    ours = stats.interval(combine(*means.T))
    assert tuple(ours.values()) == pytest.approx(plain, abs=0.03 * (plain.high - plain.low))


@pytest.mark.parametrize("users", [10, 40, 150])
def test_sign_flips_agree_with_scipy(paired, users):
    differences = np.subtract(*paired)[:users]
    plain = scipy.stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", rng=np.random.default_rng(5)
    )
    assert p_value(differences) == pytest.approx(plain.pvalue, abs=0.025)


def test_repeating_each_users_case_adds_no_certainty(paired):
    once, users = np.subtract(*paired), np.arange(150)
    often, theirs = np.repeat(once, 9), np.repeat(users, 9)
    assert p_value(often, theirs) == p_value(once)
    assert stats.bootstrap_means(often[:, None], theirs) == pytest.approx(
        stats.bootstrap_means(once[:, None], users)
    )
    plain = scipy.stats.ttest_1samp(once, 0).confidence_interval()
    assert tuple(stats.mean_interval(often, theirs).values()) == pytest.approx(plain)


@pytest.mark.parametrize("size", [4, 367, 368, 5000])
def test_the_interval_of_a_percentile_agrees_with_scipy(size):
    values = np.random.default_rng(2).exponential(size=size).tolist()
    plain = scipy.stats.quantile_test(values, p=0.99).confidence_interval()
    ours = stats.percentile_interval(values, 0.99)
    assert [*ours.values()] == [None if np.isnan(end) else end for end in plain]
    assert (ours["high"] is None) == (size < 368)


def test_p_is_one_without_a_difference_and_never_zero():
    assert (p_value(np.zeros(60)), p_value(np.full(60, 0.1))) == (1, 1 / 10_001)


def test_holm_steps_down():
    assert stats.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert stats.holm([0.7, 0.9]) == [1, 1]


def test_an_unbounded_ratio_has_an_open_end():
    assert stats.interval(np.array([1.0] * 9 + [np.inf, np.nan])) == {"low": 1, "high": None}


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(1, 3), st.integers(0, 12))
def test_a_tie_scores_the_mean_over_its_orders(first, tied, others):
    last = first + tied + others - 1
    orders = combinations(range(first, last + 1), tied)
    plain = at_ranks(*((*ranks, last + 1) for ranks in orders)).means()
    spans = ((first, last),) * tied + ((last + 1, last + 1),)
    assert metrics.measure([spans]).means() == pytest.approx(plain)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.sets(st.integers(1, 20), min_size=1, max_size=19), st.integers(0, 20))
def test_auc_agrees_with_scipy(ranks, returned):
    scores = {rank: -min(rank, returned + 1) for rank in range(1, 21)}
    targets, others = ([scores[r] for r in scores if (r in ranks) == kind] for kind in (1, 0))
    wins = scipy.stats.mannwhitneyu(targets, others, method="asymptotic").statistic
    placed = tuple(rank if rank <= returned else None for rank in ranks)
    assert metrics.auc(placed, 20, returned) == pytest.approx(wins / len(targets) / len(others))
