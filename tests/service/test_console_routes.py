import shutil

import pytest

from nextrank.bundle import Bundle
from tests.outcomes.traffic import PLAIN, post
from tests.support.server import serve

CONSOLE = [
    *(("GET", path) for path in ("/stats", "/stats/", "/tests", "/problems", "/retrains")),
    *((method, "/scenarios/home") for method in ("GET", "PUT", "DELETE")),
    ("GET", "/scenarios"),
    ("POST", "/rollback"),
]
ITEMS = [
    {"id": "mug", "title": "Mug", "categories": ["Tea", "Sale"], "price": 8, "in_stock": True},
    {"id": "pot", "title": "Pot", "categories": ["Tea"], "price": 30.5, "in_stock": False},
    {"id": "ink", "title": "Ink", "brand": "Noir"},
    {"id": "old", "title": "Old", "price": 999},
]


def test_only_a_write_key_opens_the_console(tmp_path, monkeypatch):
    monkeypatch.setenv("NEXTRANK_WRITE_KEYS", "writer")
    monkeypatch.setenv("NEXTRANK_TRACK_KEYS", "public")
    with serve(api_keys=["ranker"], state=str(tmp_path), notice="Made up.", **PLAIN) as client:

        def call(key, method, path):
            return client.request(method, path, json={}, headers={"Authorization": f"Bearer {key}"})

        for key, status in {"ranker": 403, "public": 403, "wrong": 401}.items():
            assert {call(key, *route).status_code for route in CONSOLE} == {status}
            assert call(key, "GET", "/console").status_code == 200
        assert call("writer", "GET", "/scenarios").json() == {"scenarios": []}
        assert {call("writer", *route).status_code for route in CONSOLE}.isdisjoint({401, 403, 500})
        found = [call(key, "GET", "/backends").json() for key in ("ranker", "writer")]
        assert [each["may_write"] for each in found] == [False, True]
        assert found[0]["notice"] == "Made up."
        assert call("ranker", "GET", "/attributes").status_code == 200


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serve(state=str(tmp_path_factory.mktemp("state")), **PLAIN) as served:
        post(served, "/items", items=ITEMS)
        served.delete("/items/old")
        yield served


def test_attributes_and_their_values(client):
    def described(**asked):
        return client.get("/attributes", params=asked).json()["attributes"]

    assert [(each["name"], each["kind"], each["items"]) for each in described()] == [
        ("categories", "text", 2),
        ("price", "number", 2),
        ("in_stock", "boolean", 2),
        ("brand", "text", 1),
    ]
    values = [{"value": "Tea", "items": 2}, {"value": "Sale", "items": 1}]
    assert described(name="categories")[0]["values"] == values
    assert described(name="categories", q="sAL")[0]["values"] == values[1:]
    assert [described(name="price")[0][end] for end in ("min", "max")] == [8, 30.5]
    assert described(name="colour") == []


@pytest.mark.parametrize(
    "where",
    [
        {},
        {"categories": "Tea", "price": {"lt": 10}},
        {"in_stock": {"ne": True}},
        {"title": {"in": ["Pot", "Old"]}},
        {"title": "Pot", "brand": "Noir", "description": {"exists": False}},
        {"id": "ink"},
        {"colour": "red"},
    ],
)
def test_a_rule_matches_what_a_filter_keeps(client, where):
    asked = {"history": [], "candidates": ["mug", "pot", "ink"], "rules": {"filter": where}}
    kept = [each["id"] for each in post(client, "/rerank", **asked)["results"]]
    found = post(client, "/matches", where=where)
    assert (found["count"], found["size"]) == (len(kept), 3)
    assert [each["id"] for each in found["examples"]] == kept


def test_a_rollback_happens_once(market_bundle, storefront_bundle, tmp_path):
    bundle = shutil.copytree(market_bundle, tmp_path / "shop")
    new, old = Bundle(market_bundle).version, Bundle(storefront_bundle).version
    with serve(bundle=bundle, **PLAIN) as client:
        assert "nothing to go back to" in client.post("/rollback", json={"bundle": new}).text
        shutil.copytree(storefront_bundle, tmp_path / "shop.previous")
        assert post(client, "/rollback", bundle=new) == {"bundle": old}
        assert client.post("/rollback", json={"bundle": new}).status_code == 409
        versions = {"serving": new, "current": old, "previous": new}
        assert client.get("/retrains").json() == {"retrains": [], **versions}
    assert (bundle / "RELOAD").exists()
