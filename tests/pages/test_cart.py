"""Carts: what goes into the same order."""

import numpy as np
import pytest

from nextrank.bundle import Bundle
from nextrank.models import related
from nextrank.training.evaluate.figures import describe
from tests.pages.asking import ask, refusal, service, titles
from tests.people.asking import codes
from tests.support.answers import ids, scores
from tests.support.homeware import COMPANIONS, ID, ITEMS, NOW


@pytest.mark.parametrize("lists", [{}, {"candidates": list(ITEMS)}])
@pytest.mark.parametrize("thing", COMPANIONS)
def test_a_cart_needs_no_history_and_gets_its_companion(client, lists, thing):
    found = titles(client, cart=[ID[f"blue {thing}"]], **lists)
    assert found[0] == f"blue {COMPANIONS[thing]}"
    assert f"blue {thing}" not in found


def test_a_cart_uses_the_history_and_not_its_own_order(client):
    cart = [ID["red mug"], ID["blue bag"]]
    asked = {"candidates": list(ITEMS), "user_id": "u0"}
    forward, backward = (scores(ask(client, cart=each, **asked)) for each in (cart, cart[::-1]))
    assert forward == backward != scores(ask(client, cart=cart, candidates=list(ITEMS)))


@pytest.mark.parametrize("backend", ["fusion", "sasrec", "lexical", "popularity"])
def test_no_backend_and_no_pin_brings_the_cart_back(client, backend):
    rules = {"pin": [{"id": "MUG-0", "position": 1}]}
    answer = ask(client, cart=[" MUG-0 "], backend=backend, rules=rules, explain=True)
    assert (answer["backend"], set(ids(answer))) == (backend, ITEMS.keys() - {"MUG-0"})


def test_a_bundle_without_baskets_reads_the_cart_as_history(shop_bundle):
    with service(shop_bundle) as client:
        first, *others = (item["id"] for item in client.get("/items").json()["items"])
        as_history = ask(client, history=[{"id": first, "time": NOW}], candidates=others)
        assert scores(ask(client, cart=[first], candidates=others)) == scores(as_history)


def test_a_bad_cart_is_refused_and_an_unknown_item_named(client):
    assert "up to 500 ids" in refusal(client, cart=list(range(501)))
    assert "up to 500 ids" in refusal(client, cart="MUG-0")
    assert "`cart[1]`" in refusal(client, cart=["MUG-0", None])
    assert codes(ask(client, cart=["MUG-0", "nothing"])) == {"unknown_cart": 1}
    assert ids(ask(client, cart=[], user_id="u1")) == ids(ask(client, user_id="u1"))


def test_explain_credits_the_cart(client):
    answer = ask(client, cart=["MUG-0"], candidates=["SAU-0", "BAG-2"], explain=True)
    saucer, bag = (each["signals"]["cart"] for each in answer["explanation"]["reasons"])
    assert saucer > 0 >= bag


def test_the_table_is_ease_and_keeps_a_bounded_row(monkeypatch):
    rng = np.random.default_rng(0)
    held = rng.random((200, 30)) < 0.2
    groups, rows = held.nonzero()
    inverse = np.linalg.inv(held.T.astype(float) @ held + 10 * np.eye(30))
    offsets, columns, weights = related.fit_related(groups, rows, np.ones(len(rows)), 30, 10, 5)
    owners = np.arange(31).repeat(np.diff(offsets))
    assert np.diff(offsets).tolist() == [5] * 30 + [0]
    np.testing.assert_allclose(
        weights[:, 0], (-inverse / inverse.diagonal())[owners, columns], 1e-3
    )
    monkeypatch.setattr(related, "DENSE_ITEMS", 4)
    assert len(related.fit_related(groups, rows, np.ones(len(rows)), 30, 10, 5).columns) == 150


def test_training_ends_with_a_row_for_each_page(bundle):
    manifest = Bundle(bundle).manifest
    rows = {row.page: row for row in manifest.pages}
    assert rows.keys() >= {"home", "share of money", "bought together", "cart", "search"}
    assert rows["cart"].fusion > rows["cart"].rule
    assert "bought together" in describe(manifest)
