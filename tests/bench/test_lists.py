"""Scenarios, `/recommend` and new users, against the real service."""

import json

import pytest

from nextrank_bench.analysis.findings import analyse
from nextrank_bench.errors import BenchError
from nextrank_bench.lists import traits_of, variety
from tests.bench.scripted import replay, row_of, write_cases
from tests.support.server import serve

ITEMS = [
    {"id": f"{word}{n}", "title": f"{word} {n}", "categories": [word]}
    for word in ("tent", "stove")
    for n in range(10)
]
IDS = [item["id"] for item in ITEMS]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    catalog = tmp_path_factory.mktemp("catalog") / "items.jsonl"
    catalog.write_text("".join(json.dumps(item) + "\n" for item in ITEMS))
    rules = {"exclude_seen": True, "max_per": [{"attribute": "categories", "count": 5}]}
    scenarios = {"home": {"backend": "passthrough", "rules": rules}}
    with serve(enabled_backends=["lexical"], catalog=catalog, scenarios=scenarios) as client:
        yield str(client.base_url)


@pytest.fixture
def rebuys(tmp_path):
    line = {"history": ["tent0"], "retrieved": IDS, "targets": ["tent0", "tent1"]}
    return write_cases(tmp_path / "c.jsonl", [line | {"user_id": n} for n in range(3)])


def test_a_scenario_shows_what_its_rules_cost_and_buy(url, rebuys, tmp_path):
    run = replay(url, rebuys, tmp_path / "o", [], scenarios=["home"])
    alone, ruled = analyse([run], 100)["scenarios"]
    assert [alone, ruled] == run.summary.scenarios
    assert (alone["label"], ruled["label"]) == ("passthrough", "passthrough + home")
    assert (alone["ndcg_at_10"], ruled["ndcg_at_10"]) == pytest.approx((1, 0.6131), abs=1e-4)
    assert ruled["difference"] == pytest.approx(ruled["ndcg_at_10"] - 1)
    assert (alone["new_to_user"], ruled["new_to_user"], ruled["removed"]) == (0.9, 1, 1)
    assert (alone["catalog_coverage"], ruled["items_shown"]) == (0.5, 10)
    assert alone["variety"] == pytest.approx(1 / 3, abs=1e-4)
    assert ruled["variety"] > 0.6
    assert (alone["novelty_bits"], ruled["novelty_bits"]) == pytest.approx((1.8, 2))


def test_an_unknown_scenario_is_named(url, rebuys, tmp_path):
    with pytest.raises(BenchError, match="no scenario 'hom'; it has home"):
        replay(url, rebuys, tmp_path / "o", [], scenarios=["hom"])


def test_the_catalog_protocol_needs_no_lists_and_counts_every_target(bench, url, tmp_path):
    line = {"user_id": "u", "history": [{"title": "stove 3"}], "targets": ["stove3", "tent1"]}
    file = write_cases(tmp_path / "c.jsonl", [line])
    run = replay(url, file, tmp_path / "o", ["lexical"], protocol="catalog", k=[])
    row = row_of(run, "lexical")
    assert (row["k"], row["mrr"], row["auc"]) == (10, 1, None)
    assert row["ndcg_at_10"] == pytest.approx(0.6131, abs=1e-4)
    assert bench("report", tmp_path / "o", "--out", tmp_path / "report").exit_code == 0


def test_a_new_user_counts_with_the_fallback_that_production_would_give(url, tmp_path):
    line = {"user_id": "new", "history": [], "retrieved": IDS, "targets": ["tent1"]}
    run = replay(url, write_cases(tmp_path / "c.jsonl", [line]), tmp_path / "o", ["lexical"])
    row = row_of(run, "lexical")
    assert (row["failed"], row["mrr"], row["warnings"]) == (0, 0.5, {"no_history": 1})


def test_variety_compares_the_text_fields_that_two_items_share():
    one = traits_of({"id": "a", "title": "Red mug", "attributes": {"brand": "Acme", "price": 3}})
    other = traits_of({"id": "b", "title": "red PAN", "brand": "Acme", "colour": "red"})
    assert variety([one, other, {}]) == pytest.approx((2 / 3 + 0) / 2, abs=1e-4)
    assert variety([one, {}]) is None
