import asyncio
import json
import math

import numpy as np
import pytest
from numba.core import event

from nextrank.backends.resources import Resources
from nextrank.retrieval.retriever import Retriever
from nextrank.rules.model import NO_RULES
from nextrank.rules.parsing import parse_rules
from nextrank.rules.rulebook import Rulebook
from nextrank.schema.activity import DAY
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemData, ItemText
from tests.service.stubs import refusal, warnings
from tests.support import shop
from tests.support.server import serve

HISTORY = ["bike3", "bike4", "bike5"]
NOW = 1_700_002_000


@pytest.fixture(scope="module")
def client(shop_bundle, tmp_path_factory):
    catalog = tmp_path_factory.mktemp("recommend") / "prices.jsonl"
    items = enumerate(shop.TITLES.items())
    lines = [{"item_id": key, "title": title, "price": price} for price, (key, title) in items]
    catalog.write_text("\n".join(map(json.dumps, lines)))
    with serve(bundle=shop_bundle, catalog=catalog) as client:
        yield client


def recommend(client, **fields):
    response = client.post("/recommend", json=fields)
    assert response.status_code == 200, response.text
    return response.json()


def ids(answer):
    return [result["id"] for result in answer["results"]]


def test_no_request_compiles_or_loads_a_kernel(client):
    rules = {"diversity": 1, "max_per": [{"attribute": "categories", "count": 1}]}
    with event.install_recorder("numba:compiler_lock") as recorder:
        timed = [{"id": key, "time": "2023-11-14T22:00:00Z"} for key in HISTORY]
        large = [{"id": "bike1", "note": "x" * 300_000}]
        for history in [], ["bike1"], [{"title": "tent"}], HISTORY * 30, timed, large:
            for size in 1, 50:
                recommend(client, history=history, retrieve=size, rules=rules)
    assert not recorder.buffer


def test_it_finds_what_comes_next_and_ranks_it_as_rerank_does(client):
    answer = recommend(client, history=HISTORY, retrieve=8, time=NOW)
    assert len(answer["results"]) == 8
    assert "bike6" in ids(answer)[:2]
    assert not set(HISTORY) & set(ids(answer))  # this log has no repeats
    retrieved = [result["id"] for result in sorted(answer["results"], key=lambda r: r["index"])]
    assert shop.rerank(client, HISTORY, retrieved, time=NOW)["results"] == answer["results"]


def test_a_narrow_filter_still_fills_the_page_and_a_pin_joins_it(client):
    rules = {
        "filter": {"price": {"lt": 9}},
        "exclude": ["camp0"],
        "pin": [{"id": key, "position": 1} for key in ("camp0", "play1", "nowhere", "camp8")],
    }
    found = ids(recommend(client, history=HISTORY, retrieve=2, top_n=6, rules=rules))
    assert len(found) == 6
    assert found[0] == "camp8"
    assert set(found) < {f"camp{number}" for number in range(1, 9)}


def test_more_like_this_follows_the_item_and_leaves_out_what_the_user_has(client):
    fields = {"item_id": "bake4", "history": ["bike1", "bake5"], "rules": {"exclude_seen": True}}
    found = ids(recommend(client, **fields, retrieve=5))
    assert all(key.startswith("bake") for key in found)
    assert len(set(found) - {"bake4", "bake5"}) == 5


@pytest.mark.parametrize("fields", [{}, {"user_id": "stranger"}, {"item_id": "nowhere"}])
def test_a_stranger_gets_the_best_sellers(client, fields):
    counts = shop.rerank(client, [], list(shop.TITLES), backend="popularity")["results"]
    found = ids(recommend(client, **fields, retrieve=10))
    assert len(found) == 10
    assert len(set(found) & {result["id"] for result in counts[:30]}) >= 7


def test_mistakes_are_named(client):
    answer = recommend(client, history=HISTORY, rules={"filter": {"prize": 3}})
    assert (answer["results"], list(warnings(answer))) == ([], ["unknown_attribute"])
    for body in {"candidates": ["bike1"]}, {"rules": {"filter": {"price": "low"}}}:
        assert refusal(client.post("/recommend", json=body))[0] == 422


class Store:
    """A catalog with no bundle."""

    def __init__(self):
        items = {key: ItemData(ItemText(title)) for key, title in shop.TITLES.items()}
        self.resources = Resources(Catalog(None, items))
        self.retriever = Retriever(self.resources, Rulebook(self.resources))

    def change(self, **changes):
        self.retriever.indexer.follow(self.resources.catalog.with_changes(changes), list(changes))

    def sell(self, key, count, days_ago):
        times = np.full(count, NOW - days_ago * DAY)
        self.resources.activity.add_events([key] * count, times, [None] * count)

    def find(self, *history, size=3, times=None, **rules):
        events = Entries(list(history), times=times)
        return asyncio.run(self.retriever.retrieve(events, parse_rules(rules), size)).ids


@pytest.fixture(params=["on the loop", "in a thread"])
def store(request, monkeypatch):
    monkeypatch.setattr("nextrank.retrieval.trends.REFRESH_S_PER_ITEM", 0)
    if request.param == "in a thread":
        monkeypatch.setattr("nextrank.retrieval.retriever.LARGE_CATALOG", 0)
        monkeypatch.setattr("nextrank.retrieval.retriever.LARGE_FOR_A_FILTER", 0)
    return Store()


def test_without_a_bundle_text_finds_items_like_the_newest(store):
    assert set(store.find("bike0", size=2)) == {"bike1", "bike2"}
    assert store.find("play0", "bike0", times=np.array([2.0, 1.0]))[0] in ("play1", "play2")
    assert sorted(store.find(size=99)) == sorted(shop.TITLES)


def test_live_changes_count_at_once(store):
    store.change(fresh=ItemData(ItemText("small bicycle helmet"), {"stock": 1}), bike1=None)
    assert set(store.find("bike0", size=2)) == {"fresh", "bike2"}
    assert store.find("play0", filter={"stock": {"gt": 0}}) == ["fresh"]
    store.change(fresh=ItemData(attributes={"stock": 0}), bike1=ItemData())
    assert store.find("play0", filter={"stock": {"gt": 0}}) == []
    assert "bike1" in store.find("bike0")


def test_a_retitled_item_no_longer_matches_its_old_words(store):
    store.change(bike1=ItemData(ItemText("kite")))
    assert store.retriever.indexer.view.words.find(search_like(store, "bike0")).size
    slot = store.retriever.indexer.view.items.slots(["bike1"])[0]
    assert slot not in store.retriever.indexer.view.words.find(search_like(store, "bike0"))


def search_like(store, key):
    return store.retriever._search(store.retriever.indexer.view.items, Entries([key]), NO_RULES, 9)


def test_many_new_items_are_filtered_at_once_and_found_by_their_words_once_read(store, monkeypatch):
    monkeypatch.setattr("nextrank.retrieval.indexing.READ_AT_ONCE", 1)
    helmet = ItemData(ItemText(shop.TITLES["bike0"]), {"stock": 1})
    store.change(fresh=helmet, other=ItemData(ItemText("kite")))
    assert store.find("bike0", filter={"stock": {"gt": 0}}) == ["fresh"]
    assert "fresh" not in store.find("bike0")
    store.retriever.indexer.work(math.inf)
    assert store.find("bike0")[0] == "fresh"
    terms = store.retriever.indexer._rulebook.terms
    assert terms.at_hand([ItemText("kite")], use_cache=False)
    store.change(other=None)
    assert not terms.at_hand([ItemText("kite")], use_cache=False)


def test_what_is_trending_or_new_beats_an_old_best_seller(store):
    store.sell("bake1", 300, days_ago=90)
    store.sell("play1", 1, days_ago=90)
    for minutes in range(100):  # one moment alone would not end so long a pause
        store.sell("play1", 1, days_ago=minutes / 1440)
    store.sell("not in the catalog", 500, days_ago=0)
    assert store.find(size=2) == ["play1", "bake1"]
    store.change(fresh=ItemData(ItemText("kite")))
    assert set(store.find()) == {"play1", "bake1", "fresh"}
