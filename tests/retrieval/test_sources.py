"""Each source against its plain version."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from nextrank.retrieval import behaviour, trends
from nextrank.retrieval.search import Search, best, best_totals
from nextrank.retrieval.sequence import NextItems
from nextrank.retrieval.words import SharedWords
from nextrank.text.recency import recency_weights

ITEMS = 700


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def plain_best(scores, allowed, count):
    slots = [slot for slot, score in enumerate(scores) if allowed[slot] and score > -np.inf]
    return sorted(slots, key=lambda slot: -scores[slot])[:count]


def assert_are_best(found, totals, allowed, count):
    expected = plain_best(np.where(totals > 0, totals, -np.inf), allowed, count)
    assert allowed[found].all()
    assert len(set(found)) == len(expected) > 0
    assert totals[found] == pytest.approx(totals[expected], rel=1e-4)


@pytest.mark.parametrize("share", [0, 0.0005, 0.01, 0.9])
@pytest.mark.parametrize("values", [[-np.inf, -1.5, 0, 2, 3], [-np.inf] * 999 + [1], range(10**5)])
def test_the_best_are_those_of_a_full_sort(rng, share, values):
    scores = rng.choice(values, 60_000).astype(np.float32)
    allowed = rng.random(len(scores) + 5) < share
    expected = plain_best(scores, allowed, 50)
    assert best(scores, allowed, 50).tolist() == expected
    assert trends.TopItems(scores, 1).find(Search(None, None, allowed, 50)).tolist() == expected


def test_votes_add_up(rng):
    slots, votes = rng.integers(ITEMS, size=2000), rng.random(2000, np.float32)
    totals, allowed = np.bincount(slots, votes, ITEMS), rng.random(ITEMS) < 0.5
    assert_are_best(best_totals(slots, votes, allowed, 50), totals, allowed, 50)


@pytest.mark.parametrize("share", [0.3, 1])
def test_the_scan_in_8_bits_finds_nearly_the_same_items(rng, share, monkeypatch):
    monkeypatch.setattr("nextrank.retrieval.sequence.ROUNDED_AT_ONCE", 300)
    vectors = rng.standard_normal((ITEMS, 30), np.float32)
    model = SimpleNamespace(items=vectors, user=lambda rows: vectors[rows].mean(axis=0))
    history, allowed = np.array([3, 5]), rng.random(ITEMS) < share
    exact = vectors @ model.user(history)
    found = NextItems(model).find(Search(np.append(history, ITEMS + 1), None, allowed, 100))
    expected = plain_best(exact, allowed, 100)
    assert exact[found] == pytest.approx(exact[expected], abs=0.15)
    assert len(set(found) & set(expected)) >= 97


@pytest.mark.parametrize("share", [0, 0.01, 0.9])
def test_the_scan_is_a_full_sort_where_rounding_loses_nothing(rng, share):
    vectors = rng.choice([-127, 0, 127], (ITEMS, 4)).astype(np.float32)  # so most items tie
    model = SimpleNamespace(items=vectors, user=lambda rows: np.array([1, 2, -1, 4], np.float32))
    allowed = rng.random(ITEMS + 5) < share
    found = NextItems(model).find(Search(np.array([3]), None, allowed, 50))
    assert found.tolist() == plain_best(vectors @ model.user(None), allowed, 50)


def test_co_occurrence_is_a_product_of_matrices(rng):
    counts = (rng.random((ITEMS, ITEMS, 1)) < 0.05) * rng.random((ITEMS, ITEMS, 3), np.float32)
    counts, popularity = counts.astype(np.float16), rng.integers(1, 99, ITEMS).astype(np.float32)
    table = sparse.csr_array(counts.any(axis=2))
    arrays = {
        "offsets": table.indptr.astype(np.int64),
        "columns": table.indices.astype(np.int32),
        "counts": counts[table.nonzero()],
    }
    for array in arrays.values():
        array.flags.writeable = False  # as in a bundle, so that nothing more is compiled
    history, allowed = np.array([4, 9, 600]), rng.random(ITEMS) < 0.8
    found = behaviour.CoOccurrence(arrays, popularity).find(Search(history, None, allowed, 30))
    weights = recency_weights(3) * (popularity[history] + 2) ** -0.5
    totals = weights @ (counts[history] @ behaviour.KIND_WEIGHTS) * (popularity + 2) ** -0.25
    assert_are_best(found, totals, allowed, 30)


def test_shared_words_count_by_their_rarity_and_follow_changes(rng):
    words = np.zeros((ITEMS, 32), np.uint32)
    for row in words:
        size = rng.integers(6)
        row[:size] = rng.choice(200, size, replace=False) + 2**31
    source = SharedWords(words[:600])
    source = source.with_words(np.arange(500, ITEMS), words[: ITEMS - 500])
    source = source.with_words(np.arange(500, ITEMS), words[500:])
    sets = [set(row[row > 0]) for row in words]
    holders = Counter(word for each in sets for word in each)
    recent, allowed = [1, 2, 650], rng.random(ITEMS) < 0.8
    totals = [
        sum(
            weight * np.log1p(ITEMS / (holders[word] + 1)) ** 2 / (len(sets[item]) + 1) ** 0.5
            for item, weight in zip(recent, recency_weights(3), strict=True)
            for word in sets[item] & other
        )
        / (len(other) + 1) ** 0.5
        for other in sets
    ]
    found = source.find(Search(None, words[recent], allowed, 30))
    assert_are_best(found, np.array(totals), allowed, 30)
