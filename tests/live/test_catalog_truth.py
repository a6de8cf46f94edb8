"""Posted items follow the rules of files, and `nextrank push` makes the catalog equal to a feed."""

import os
import random
import time

import polars as pl
import pytest
from typer.testing import CliRunner

import nextrank
from nextrank.cli import app
from nextrank.data.items import read_items
from nextrank.errors import DataError
from tests.people.asking import codes, had, post, ranked, service
from tests.support import storefront
from tests.support.answers import ids
from tests.support.server import serve, wait_until

FEED = """id,title,categories,price,sale_price,in_stock,size,tags
mug,Blue tea mug,Kitchen,8,6,true,S,a|b
pot,Glass tea pot,Kitchen,24,,true,M,a
tin,Green tea tin,Pantry,5,,true,8,b
"""


def shop(folder, state):
    if not (feed := folder / "feed.csv").exists():
        feed.write_text(FEED)
    return serve(state=str(state), catalog=feed, enabled_backends=["lexical"])


@pytest.fixture
def client(tmp_path):
    with shop(tmp_path, tmp_path / "state") as client:
        yield client


def catalog(client):
    return {item.pop("id"): item for item in client.get("/catalog").json()["items"]}


def as_served(items):
    def plain(value):
        return list(value) if isinstance(value, tuple) else value

    return {
        key: {name: plain(value) for name, value in text._asdict().items()}
        | {"attributes": {name: plain(value) for name, value in attributes.items()}}
        for key, (text, attributes) in items.items()
    }


def push(client, *flags):
    command = ["push", "--url", str(client.base_url), *map(str, flags)]
    return CliRunner().invoke(app, command, catch_exceptions=False).output


@pytest.mark.parametrize(
    "fields",
    [
        {"price": "4.50", "in_stock": "false"},
        {"price": "$1,299.00", "in_stock": "No", "size": 10},
        {"price": "n/a", "sale_price": "4,50 €", "tags": "x, y", "size": " L "},
        {"title": "Tea &amp; <b>cup</b>", "categories": "Default Category/Home/Cups"},
    ],
)
def test_a_posted_item_is_what_its_row_in_a_file_would_be(client, tmp_path, fields):
    item = {"id": " new ", "title": "Cup", "categories": "Kitchen"} | fields
    post(client, "/items", items=[item])
    row = pl.DataFrame([{name: str(value) for name, value in item.items()}])
    rows = pl.concat([pl.read_csv(FEED.encode(), infer_schema=False), row], how="diagonal")
    rows.write_csv(tmp_path / "all.csv")
    assert catalog(client) == as_served(read_items(tmp_path / "all.csv"))


def test_quoted_values_and_other_names_reach_the_rules(client):
    items = [{"id": "tin", "price": "4.50"}, {"id": "pot", "In Stock": "false", "price": "ask"}]
    items.append({"id": "cup", "name": "Tea cup", "category": "Kitchen", "price": 3})
    assert codes(post(client, "/items", items=items)) == {
        "other_spelling": 1,
        "unreadable_value": 1,
    }
    rules = {"filter": {"price": {"lt": 50}, "in_stock": {"ne": False}}}
    candidates = ["cup", "pot", "tin", {"id": "mug", "in_stock": "false"}]
    assert set(
        ids(post(client, "/rerank", history=["mug"], candidates=candidates, rules=rules))
    ) == {"cup", "tin"}
    assert (catalog(client)["cup"]["title"], catalog(client)["cup"]["categories"]) == (
        "Tea cup",
        ["Kitchen"],
    )


def test_a_value_is_cleared_only_by_unset(client):
    assert codes(post(client, "/items", items=[{"id": "mug", "sale_price": None}])) == {
        "empty_value": 1
    }
    on_sale = {"history": ["tin"], "rules": {"filter": {"sale_price": {"exists": True}}}}
    assert ids(post(client, "/recommend", **on_sale)) == ["mug"]
    post(client, "/items", items=[{"id": "mug", "unset": ["sale_price", "categories"]}])
    assert ids(post(client, "/recommend", **on_sale)) == []
    assert ids(post(client, "/rerank", candidates=["mug"], **on_sale)) == []
    assert (
        catalog(client)["mug"]["categories"],
        catalog(client)["mug"]["attributes"]["price"],
    ) == ([], 8)


def test_unset_knows_a_fields_other_names(client):
    post(client, "/items", items=[{"id": "mug", "unset": ["category", "Sale Price", "tags"]}])
    post(client, "/items", items=[{"id": "pot", "unset": ["tags"]}])
    mug, pot = catalog(client)["mug"], catalog(client)["pot"]
    assert (mug["categories"], pot["categories"]) == ([], ["Kitchen"])
    assert mug["attributes"].keys() == {"price", "in_stock", "size"}


def test_an_update_for_a_mistyped_id_gets_a_warning(client):
    items = [{"id": "mgu", "price": 3}, {"id": "mug", "price": 3}, {"id": "cup", "title": "Cup"}]
    assert codes(post(client, "/items", items=items)) == {"new_without_text": 1}


def test_only_a_title_or_the_bare_id_undoes_a_delete(client):
    before = catalog(client)
    for key in before:
        client.delete(f"/items/{key}")
    post(client, "/items", items=[{"id": "tin"}])
    assert codes(post(client, "/items", items=[{"id": "pot", "price": 20}])) == {
        "item_not_listed": 1
    }
    post(client, "/items", items=[{"id": "mug", "title": "Mug", "price": 8}])
    bare = {"title": "Mug", "main_category": "", "categories": [], "description": ""}
    assert catalog(client) == {"mug": bare | {"attributes": {"price": 8}}, "tin": before["tin"]}


def test_a_restart_gives_the_catalog_that_the_edits_gave(state, tmp_path):
    rng = random.Random(0)
    edits = [{"price": 1}, {"title": "T"}, {"title": "U", "size": "X"}, {"unset": ["price"]}, {}]
    for _ in range(4):
        with shop(tmp_path, state) as client:
            for step in range(25):
                key = rng.choice(["mug", "pot", "tin", "new"])
                if rng.random() < 0.2:
                    client.delete(f"/items/{key}")
                else:
                    post(client, "/items", items=[{"id": key, "n": step} | rng.choice(edits)])
            edited = catalog(client)
        with shop(tmp_path, state) as client:
            assert (catalog(client), client.get("/backends").json()["catalog_size"]) == (
                edited,
                len(edited),
            )


def test_push_sends_the_differences_until_every_worker_agrees_with_the_feed(state, tmp_path):
    feed = tmp_path / "today.csv"
    feed.write_text(
        "sku,name,price,size\nmug,Blue tea mug,9,1\npot,Glass tea pot,24,2\ncup,Tea cup,3,3\n"
    )
    with shop(tmp_path, state) as client, shop(tmp_path, state) as other:
        client.delete("/items/pot")
        before = catalog(client)
        assert "dry run" in push(client, "--items", feed, "--replace", "--dry-run")
        assert catalog(client) == before
        assert "2 added, 1 changed (price on 1, size on 1), 0 removed" in push(
            client, "--items", feed
        )
        assert "categories removed from 1), 1 removed and 2 unchanged" in push(
            client, "--items", feed, "--replace"
        )
        wait_until(lambda: catalog(other) == catalog(client) == as_served(read_items(feed)))
        assert "0 changed, 0 removed and 3 unchanged" in push(other, "--items", feed, "--replace")
        assert set(ids(post(other, "/recommend", history=["tin"]))) == {"mug", "pot", "cup"}


def test_a_feed_that_removes_over_half_needs_force(client, tmp_path):
    (feed := tmp_path / "cut.csv").write_text("id,title\nmug,Renamed\n")
    with pytest.raises(DataError, match=r"remove 2 of the catalog's 3 items.*--force"):
        push(client, "--items", feed, "--replace")
    assert catalog(client)["mug"]["title"] == "Blue tea mug"
    push(client, "--items", feed, "--replace", "--force")
    assert list(catalog(client)) == ["mug"]


def test_a_feed_of_some_columns_changes_them_and_replaces_nothing(client, tmp_path):
    (feed := tmp_path / "stock.csv").write_text("SKU,In Stock\nmug,no\npot,yes\ntin,yes\ntni,no\n")
    flags = "--items", feed, "--attributes", "in_stock"
    with pytest.raises(DataError, match="remove the title from 3"):
        push(client, *flags, "--replace")
    assert "1 added (1 without a title), 1 changed (in_stock on 1)" in push(client, *flags)
    mug = catalog(client)["mug"]
    assert (mug["title"], mug["attributes"]["in_stock"]) == ("Blue tea mug", False)
    assert "In Stock" not in mug["attributes"]


def test_pushed_events_without_times_happen_now_in_their_order(client, tmp_path):
    for items in (["tin", "mug"], ["tin", "pot"]):
        pl.DataFrame({"user_id": "ann", "item_id": items}).write_csv(tmp_path / "e.csv")
        assert "Events: 2 stored" in push(client, "--events", tmp_path / "e.csv")
    assert had(client, "ann") == ["tin", "mug", "tin", "pot"]
    assert client.get("/users/ann").json()["history"][0]["time"] > time.time() - 600


def test_an_old_file_does_not_bring_an_erased_user_back(client, tmp_path):
    (users := tmp_path / "u.csv").write_text("id,anonymous_id,country\nann,v,DE\nbo,,FR\n")
    client.delete("/users/ann")
    assert "Users: 1 stored, 1 erased earlier" in push(client, "--users", users)
    assert client.get("/users/ann").json().keys().isdisjoint({"attributes", "anonymous_ids"})
    assert client.get("/users/bo").json()["attributes"] == {"country": "FR"}


def test_push_loads_events_and_users_once(client, tmp_path):
    (events := tmp_path / "e.csv").write_text(
        "customer,anonymous_id,sku,time,qty\n,v,mug,2024-01-01,\nann,v,,2024-01-02,\nann,,pot,2024-01-03,2\n"
    )
    (users := tmp_path / "u.csv").write_text("id,country,age\nann,NO,31\nbo,DE,\n")
    assert "Events: 2 stored" in push(client, "--events", events, "--users", users)
    assert "0 stored, 2 known already" in push(client, "--events", events)
    held = client.get("/users/ann").json()
    assert (had(client, "ann"), held["attributes"]) == (
        ["mug", "pot"],
        {"country": "NO", "age": 31},
    )
    assert held["history"][1]["value"] == 48


def test_the_service_says_when_live_values_hide_a_newer_catalog_file(tmp_path):
    def hidden(client):
        return client.get("/backends").json()["state"]["hidden_catalog_items"]

    with shop(tmp_path, tmp_path / "state") as client:
        post(client, "/items", items=[{"id": "mug", "price": 7}, {"id": "pot", "price": 20}])
        assert hidden(client) == 0
    (feed := tmp_path / "feed.csv").write_text(FEED.replace(",24,", ",20,"))
    os.utime(feed, (time.time(),) * 2)  # a file's own clock is coarser than the service's
    with shop(tmp_path, tmp_path / "state") as client:
        assert (
            hidden(client),
            "nextrank_catalog_hidden_items 1" in client.get("/metrics").text,
        ) == (1, True)
        push(client, "--items", feed, "--replace")
        assert hidden(client) == 0


def test_a_deleted_item_goes_last_and_still_counts_as_history(storefront_bundle, tmp_path):
    with service(storefront_bundle, tmp_path) as client:
        asked = {"history": ["i0", "i3"], "candidates": ["i6", "i7", "i9"], "time": storefront.NOW}
        before = ranked(client, **asked)
        client.delete("/items/i3")
        assert ranked(client, **asked) == before
        client.delete(f"/items/{(best := next(iter(before)))}")
        answer = post(client, "/rerank", **asked)
        assert (answer["results"][-1]["id"], answer["results"][-1]["score"]) == (best, None)
        assert "unknown_items" in codes(answer)
        assert "unknown_history" in codes(post(client, "/recommend", item_id="no-such-item"))


@pytest.mark.parametrize("has_items", [True, False])
def test_an_item_that_the_catalog_lacks_is_not_recommended(tmp_path, has_items):
    rows = [(f"u{n}", key, 1e9 + at) for n in range(6) for at, key in enumerate(["retired", "mug"])]
    events = pl.DataFrame(rows, ["user_id", "item_id", "time"], orient="row")
    items = pl.DataFrame({"id": ["mug", "pot"], "title": ["Mug", "Pot"]}) if has_items else None
    bundle, state, said = tmp_path / "bundle", tmp_path / "state", []
    options = {"holdout": "none", "encoder": "none", "models": "popularity", "report": said.append}
    nextrank.train(events=events, items=items, out=bundle, **options)
    assert ("never recommended: 1 item" in " ".join(said)) == has_items

    def offered(client):
        return set(ids(post(client, "/recommend", history=[], record=False)))

    with service(bundle, state, enabled_backends=["popularity"]) as client:
        assert offered(client) == {"mug", "pot" if has_items else "retired"}
        assert ranked(client, history=[], candidates=["retired"]) == {"retired": 6}
        post(client, "/events", events=[{"user_id": "u1", "item_id": "stray"}])
    nextrank.retrain(bundle=bundle, state=state, gate=False, report=print)
    with service(bundle, state, enabled_backends=["popularity"]) as client:
        assert offered(client) == ({"mug", "pot"} if has_items else {"mug", "retired", "stray"})
        post(client, "/items", items=[{"id": "retired", "title": "Back again"}])
        assert "retired" in offered(client)
