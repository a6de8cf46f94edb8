import json
import random
import re
from pathlib import Path

import pytest

from nextrank.errors import BackendError, ConfigError
from nextrank.settings import load_settings
from tests.rules import plain
from tests.service.stubs import Stub, failing, refusal, warnings
from tests.support.server import serve

ROOT = Path(__file__).parents[2]
CATALOG = ROOT / "examples" / "catalog.jsonl"
ITEMS = {item["item_id"]: item for item in map(json.loads, CATALOG.read_text().splitlines())}
IDS = [f"i{number}" for number in range(30)]


def by_number(query):
    return [-int(key[1:]) for key in query.candidates.ids]


@pytest.fixture(scope="module")
def stub():
    return Stub(by_number)


@pytest.fixture(scope="module")
def client(stub):
    ready = {"stub": stub, "broken": Stub(failing(BackendError("down")), fallback="stub")}
    with serve(ready, catalog=CATALOG) as client:
        yield client


def post(client, candidates, rules, **fields):
    body = {"history": ["i0"], "candidates": candidates, "rules": rules, **fields}
    return client.post("/rerank", json=body)


def order(response):
    return [result["id"] for result in response.json()["results"]]


def test_nothing_is_invented_doubled_or_lost_on_a_backend_or_its_fallback(client, stub):
    rng = random.Random(0)
    for _ in range(120):
        items = [plain.flat(key, plain.random_item(rng)) for key in rng.sample(IDS, 20)]
        rules, history = plain.random_rules(rng, IDS), [{"id": "i1", "type": "purchase"}]
        stub.queries.clear()
        answer = post(client, items, rules, history=history, explain=True).json()
        removed = {i["id"] for i in items if plain.removed_by(i, rules, [("i1", "purchase")])}
        ranked = [result["id"] for result in answer["results"]]
        assert sorted(entry["id"] for entry in answer.get("removed", ())) == sorted(removed)
        assert sorted([*ranked, *removed]) == sorted(item["id"] for item in items)
        assert all(removed.isdisjoint(query.candidates.ids) for query in stub.queries)
        for place, result in enumerate(answer["results"], 1):
            assert items[result["index"]]["id"] == result["id"]
            assert result["score"] == -int(result["id"][1:])
            if "pin" in rules and (moves := answer["explanation"]["rules"][result["index"]]):
                assert moves[-1]["rule"] != "pin" or moves[-1]["to"] == place
        other = post(client, items, rules, history=history, backend="broken", top_n=5).json()
        assert other["results"] == answer["results"][:5]
        assert other.get("removed") == answer.get("removed")


def test_no_rules_change_nothing(client):
    answers = [post(client, IDS[::-1], rules).json() for rules in (None, {}, {"diversity": 0})]
    assert all(answer["results"] == answers[0]["results"] for answer in answers)
    assert [result["id"] for result in answers[0]["results"]] == IDS
    assert not any("removed" in answer for answer in answers)


@pytest.mark.parametrize(("item", "by", "place"), [("i7", 2, 4), ("i1", 0.5, 4), ("i9", 100, 1)])
def test_a_boost_divides_the_place_and_explains_it(client, item, by, place):
    response = post(client, IDS[:10], {"boost": [{"where": {"id": item}, "by": by}]}, explain=True)
    assert order(response).index(item) + 1 == place
    moves = dict(zip(IDS, response.json()["explanation"]["rules"], strict=False))
    assert moves.pop(item) == [{"rule": "boost", "from": IDS.index(item) + 1, "to": place}]
    assert not any(moves.values())


def test_a_cap_moves_items_down_and_explains_it(client):
    items = [{"id": key, "brand": brand} for key, brand in zip(IDS, "AAABC", strict=False)]
    response = post(client, items, {"max_per": [{"attribute": "brand", "count": 2}]}, explain=True)
    assert order(response) == ["i0", "i1", "i3", "i4", "i2"]
    assert response.json()["explanation"]["rules"][2] == [{"rule": "max_per", "from": 3, "to": 5}]
    assert not warnings(response.json())


@pytest.mark.parametrize("key", ["title", "brand"])
@pytest.mark.parametrize("others", [0, 600])
def test_diversity_parts_twins_by_text_or_else_by_attributes(client, key, others):
    values = ["tent", "tent", "tent", "stove", "lamp", *["tent"] * others]
    items = [{"id": f"i{number}", key: value} for number, value in enumerate(values)]
    ranked = order(post(client, items, {"diversity": 0.3}))
    assert ranked[:5] == ["i0", "i3", "i4", "i1", "i2"]
    assert sorted(ranked) == sorted(item["id"] for item in items)


def test_a_removed_item_does_not_return_through_a_pin(client):
    pins = [{"id": "i1", "position": 1}, {"id": "elsewhere", "position": 2}]
    response = post(client, IDS[:3], {"exclude": ["i1"], "pin": pins})
    assert order(response) == ["i0", "i2"]
    assert [warning["message"] for warning in response.json()["warnings"]] == [
        "`rules.pin[0]` names 'i1', which was removed.",
        "`rules.pin[1]` names 'elsewhere', which is not a candidate.",
    ]


def test_removing_everything_gives_an_empty_list_and_says_why(client):
    answer = post(client, IDS[:2], {"filter": {"in_stok": True}, "diversity": 1}).json()
    assert answer["results"] == []
    assert answer["removed"] == [
        {"id": key, "rule": "filter", "attribute": "in_stok"} for key in IDS[:2]
    ]
    assert "`in_stok`" in warnings(answer)["unknown_attribute"]


@pytest.mark.parametrize("rules", [{"exclude_seen": ["purchase"]}, {"diversity": 0.5}])
def test_a_rule_with_nothing_to_act_on_warns(client, rules):
    assert "rule_skipped" in warnings(post(client, IDS[:2], rules).json())


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"pins": []}, "Unknown rule `rules.pins`. Did you mean `pin`?"),
        ({"filter": {"brand": {"lt": 5}}}, "`rules.filter.brand.lt` compares with numbers, but"),
        ({"filter": {"in_stock": "true"}}, "the items' `in_stock` holds true or false."),
        ({"boost": [{"where": {"size": 1}, "by": 2}]}, "`rules.boost[0].where.size` compares"),
    ],
)
def test_a_rule_that_cannot_work_gets_a_422(client, rules, message):
    response = post(client, [{"id": "i1", "size": "M"}], rules)
    assert refusal(response) == (422, "bad_request")
    assert message in response.json()["detail"]


def test_a_scenario_that_cannot_work_on_the_catalog_stops_start_up():
    scenarios = {"home": {"rules": {"filter": {"price": "cheap"}}}}
    with (
        pytest.raises(ConfigError, match=r"`scenarios.home.rules.filter.price` compares with text"),
        serve({"stub": Stub()}, catalog=CATALOG, scenarios=scenarios),
    ):
        pass


def test_the_manual_s_requests_run_on_the_example_catalog():
    manual = (ROOT / "docs" / "rules.md").read_text()
    rerank, recommend = re.findall(r"```json\n(.*?)```", manual, re.DOTALL)
    scenarios = load_settings({"config": CATALOG.parent / "showroom" / "nextrank.toml"}).scenarios
    with serve(catalog=CATALOG, enabled_backends=["lexical"], scenarios=scenarios) as client:
        ranked = client.post("/rerank", content=rerank).json()
        alike = client.post("/recommend", content=recommend).json()
    assert ranked["warnings"] == alike["warnings"] == []
    assert ranked["results"][0]["id"] == "headlamp"
    assert {entry["id"]: entry["rule"] for entry in ranked["removed"]} == {
        "sleeping-pad": "filter",
        "stapler": "exclude",
        "tent-2p": "exclude_seen",
    }
    found = [ITEMS[result["id"]] for result in alike["results"]]
    assert len(found) == 5
    assert all(item["in_stock"] and item["price"] < 30 for item in found)
    assert "Coffee" in found[0]["categories"]
