"""The compiled features, beside the same code as plain Python and beside their definitions."""

from itertools import pairwise

import numpy as np
import pytest

from nextrank.features.groups import neighbours, taste
from nextrank.features.lineup import UNKNOWN
from nextrank.fusion.model import _price_repeats, rank_plainly
from nextrank.numeric.vectors import Rows, gathered, products
from nextrank.schema.activity import HALF_LIVES, Activity
from nextrank.schema.sequences import Events
from nextrank.text import terms
from tests.support import market
from tests.support.server import serve
from tests.support.shop import TITLES, rerank

NOW = market.START + 600 * 1800


def by_name(spied, candidate):
    model, lineup, features = spied[-1]
    column = features[:, lineup.places.tolist().index(candidate)]
    return dict(zip(model.signals.names, column.tolist(), strict=True))


@pytest.fixture(scope="module")
def client(market_bundle):
    with serve(bundle=market_bundle, enabled_backends=["fusion"]) as client:
        yield client


def test_the_compiled_call_equals_plain_python(client, shop_bundle, spy):
    rng, ids = np.random.default_rng(0), [*market.ITEMS, "new", "newer"]
    for size in (0, 1, 7, 70):
        times = np.sort(rng.integers(NOW - 40, NOW, size)) - 3000 * np.arange(size)[::-1] // 4
        history = [
            {"id": rng.choice(ids), "time": int(time // 999 * 999), "type": "view"}
            for time in times
        ]
        candidates = [{"id": name, "score": rng.normal()} for name in rng.permutation(ids)[:9]]
        rerank(client, history, candidates, time=NOW, context={"device": "desk"})
    with serve(bundle=shop_bundle, enabled_backends=["fusion"]) as shop:
        rerank(shop, ["camp1", {"title": "camping mug"}, "bike2"], ["unsold", *list(TITLES)[::9]])
    for model, lineup, features in list(spy):
        if len(lineup.rows) > 2:  # not the warm-up
            signals = model.signals
            plain, logits = rank_plainly(signals.groups, signals.starts, model._network, lineup)
            np.testing.assert_allclose(features, plain, rtol=1e-3, atol=1e-4)
            for chance in model.weights.get("repeat_chance", ()):
                _price_repeats.py_func(logits, plain[model.row["repeat.count"]], chance)
            np.testing.assert_allclose(model.rank(lineup)[1], logits, rtol=1e-3, atol=1e-3)


def test_a_users_own_past_with_an_item(client, spy):
    day = 86400
    visits = [
        (30, "i1", "purchase"),
        (30, "i2", "view"),
        (20, "i1", "view"),
        (20, "i1", "purchase"),
    ]
    visits += [(10, "i1", "purchase"), (1, "i4", "purchase")]
    history = [{"id": i, "time": NOW - days * day, "type": kind} for days, i, kind in visits]
    rerank(client, history, ["i9", {"id": "i1", "price": 40}], time=NOW)
    prices = [market.ITEMS[name]["price"] for _, name, _ in visits]
    expected = {
        "repeat.count": np.log1p(4),
        "repeat.recency": 1 / 2,
        "rhythm.last_visit": 1 / 2,
        "rhythm.share": 3 / 5,
        "rhythm.week": np.log1p(sum(0.5 ** (days / 7) for days in (10, 20, 30))),
        "rhythm.gap": np.log1p(10 * day / 60),
        "rhythm.overdue": 0,
        "event:purchase.count": np.log1p(3),
        "event:view.count": np.log1p(1),
        "user.visits": np.log(4),
        "attribute:brand.own_share": 4 / 6,
        "attribute:brand.is:bolt": 1,
        "attribute:price.above_own": np.log1p(40) - np.log1p(prices).mean(),
        "attribute:score.present": 0,
        "retriever.second": 1,
    }
    found = by_name(spy, 1)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert not any(value for name, value in by_name(spy, 0).items() if name.startswith("rhythm"))


def test_a_place_is_measured_from_the_listed_item_that_was_touched_last(client, spy):
    def beside(candidate):
        found = by_name(spy, candidate)
        return [found[f"beside.{part}"] for part in ("recency", "offset", "after", "before")]

    listed = ["i7", "i2", "i5", "unknown", "i1"]
    rerank(client, ["i1", "i2", "i30"], listed)
    assert beside(0) == pytest.approx([1 / 2, -np.log(2), 0, 1])
    assert beside(1) == [1 / 2, 0, 0, 0]
    assert beside(4) == pytest.approx([1 / 2, np.log(4), 1 / 3, 0])
    rerank(client, ["i30"], listed)
    assert beside(0) == [0, 0, 0, 0]


def test_words_equal_the_lexical_cosine(shop_bundle, spy):
    with serve(bundle=shop_bundle, enabled_backends=["fusion"]) as client:
        rerank(client, ["camp1", "bike3", "camp7"], list(TITLES))
    model, lineup, features = spy[-1]
    words = terms.words(lineup.terms.copied())
    plain = terms.cosine(words, model.tables["idf"][words % terms.IDF_BUCKETS], 3)
    np.testing.assert_allclose(features[model.row["words.all.mean"]], plain.mean(0), atol=1e-5)
    np.testing.assert_allclose(features[model.row["words.all.max"]], plain.max(0), atol=1e-5)


def test_rows_read_in_place_equal_a_copy_of_them():
    rng = np.random.default_rng(0)
    for _ in range(30):
        width, count = rng.integers(1, 9), rng.integers(1, 12)
        table, others, probes = (rng.random((n, width), "f") for n in (9, 2, rng.integers(1, 6)))
        rows, start = Rows(table, others, rng.integers(-2, 9, count)), rng.integers(count + 1)
        plain = np.vstack([table, others])[rows.places]
        assert (rows.copied() == plain).all()
        assert (gathered(rows, start, count) == plain[start:]).all()
        np.testing.assert_allclose(products(probes, rows, start), probes @ plain[start:].T, 1e-5)


@pytest.mark.parametrize("fewest", [0, 12 * neighbours.LOOKS_A_SEARCH - 5])
def test_merging_finds_what_isin_does(fewest):
    rng, low = np.random.default_rng(0), np.arange(fewest + 15)
    # Each of these rows shares its place in the filter with another.
    every = np.append(low, low + neighbours.FILTER_MASK + 1)
    for size in range(fewest, fewest + 20):
        values, rows = (np.sort(rng.permutation(every)[:count]) for count in (size, 12))
        rows[rng.random(12) < 0.3] = UNKNOWN
        may_match = np.isin(np.arange(neighbours.FILTER_MASK + 1), rows & neighbours.FILTER_MASK)
        found, met = np.empty((2, len(rows)), np.int64)
        count = neighbours._merge(values, rows, may_match, found, met)
        assert met[:count].tolist() == np.flatnonzero(np.isin(rows, values)).tolist()
        assert (values[found[:count]] == rows[met[:count]]).all()


@pytest.mark.parametrize("size", range(1, 10))
def test_a_whole_history_s_taste_is_the_sum_of_its_rows(size):
    rng = np.random.default_rng(size)
    table, rows, total = rng.random((6, 3), "f"), rng.integers(0, 5, size), np.zeros(3, "f")
    table[UNKNOWN] = 0
    taste._add_rows(table, np.append(rows, [UNKNOWN] * 3), total)
    np.testing.assert_allclose(total, table[rows].sum(axis=0), 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_neighbour_counts_equal_nested_loops(seed, monkeypatch):
    monkeypatch.setattr(neighbours, "EVENTS_PER_BLOCK", 8)
    rng = np.random.default_rng(seed)
    offsets = np.cumsum([0, 3, *rng.integers(0, 16, 12)])
    items, times = rng.integers(30, size=offsets[-1]), rng.integers(2, size=offsets[-1]).cumsum()
    plain = np.zeros((30, 30, 3))
    for start, stop in pairwise(offsets):
        for later in range(start, stop):
            for earlier in range(max(start, later - neighbours.WINDOW), later):
                weight = neighbours.DECAY ** (later - earlier - 1) * (times[earlier] < times[later])
                plain[items[earlier], items[later]] += weight, 0, 1
                plain[items[later], items[earlier]] += 0, weight, 1
    counted = neighbours.count_neighbours(Events(offsets, items, times.astype(float), items), 30)
    found = np.zeros_like(plain)
    bits = counted["counts"].view(np.uint16).tolist()
    rows = np.arange(30).repeat(np.diff(counted["offsets"]))
    found[rows, counted["columns"]] = [list(map(neighbours._from_half, row)) for row in bits]
    np.testing.assert_allclose(found, plain, rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_counters_equal_their_sums_in_any_order_of_arrival(seed):
    rng = np.random.default_rng(seed)
    ids, times = rng.choice(["a", "b", "live"], 60), NOW - rng.exponential(9000, 60)
    activity = Activity({}, ["b", "a"], ())
    for batch in np.array_split(rng.permutation(60), 7):
        activity.add_events(ids[batch].tolist(), times[batch], [None] * len(batch))
    for name in ("a", "b", "live"):
        own = times[ids == name]
        sums = [(0.5 ** ((own.max() - own) / half_life)).sum() for half_life in HALF_LIVES]
        row = activity.events.table[activity.row(name)]
        np.testing.assert_allclose(row, [*sums, own.min(), own.max()])
