"""Tests the shop that `make run` serves, and follows the README and the guides against it."""

import csv
import os
import time
from collections import Counter
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import pytest

from examples.showroom.crowd import DAY, Crowd
from examples.showroom.export import old_page
from examples.showroom.shop import CONFIG, Shop
from examples.showroom.shoppers import ITEMS
from nextrank.settings import load_settings
from tests.deploy.tools import ROOT
from tests.docs.terminal import GUIDES, code_blocks, open_terminal
from tests.support.server import serve, wait_until

# The requests of docs/pages.md, and a department that must be among each one's first three.
PAGES = {
    "home": ({"user_id": "u1", "rules": {"max_seen": {"count": 3, "window": 10}}}, "Kitchen"),
    "more like this": ({"item_id": "laser-printer"}, "Office"),
    "bought together": ({"cart": ["dog-leash"]}, "Pets"),
    "cart": ({"user_id": "u1", "cart": ["kettle", "pour-over"]}, "Kitchen"),
    "search": ({"user_id": "u1", "query": "tent"}, "Outdoors"),
    "category": ({"user_id": "u1", "rules": {"filter": {"categories": "Dogs"}}}, "Pets"),
    "the most money": ({"user_id": "u1", "objective": "value"}, "Kitchen"),
    "email": ({"user_id": "u1", "scenario": "email"}, "Kitchen"),
}


@pytest.fixture(scope="module")
def showroom(tmp_path_factory):
    """A small shop, made over the remains of an interrupted run, and a client of its service."""
    folder = tmp_path_factory.mktemp("checkout") / "out" / "showroom"
    (folder / "bundle").mkdir(parents=True)
    (folder / "bundle" / "manifest.json").write_text("{")
    shop = Shop(folder, visits_a_day=20, export_days=40, traffic_days=3, retrains=False)
    with patch.dict(os.environ, NEXTRANK_API_KEYS="not-for-the-made-up-traffic"):
        shop.prepare()
    settings = load_settings({"config": CONFIG, "bundle": shop.bundle, "state": shop.state})
    with serve(**settings.model_dump()) as client:
        yield shop, client


@pytest.fixture(scope="module")
def terminal(showroom):
    """A terminal in the checkout whose `make run` serves the shop."""
    shop, client = showroom
    with open_terminal(shop.folder.parents[1], client.base_url.port) as terminal:
        yield terminal


@pytest.mark.parametrize("page", PAGES)
def test_the_showroom_answers_each_page_with_fitting_items(page, showroom):
    (_, client), (request, department) = showroom, PAGES[page]
    request = request | {"fields": ["main_category"], "record": False}
    answer = client.post("/recommend", json=request).json()
    assert (answer["backend"], answer["warnings"]) == ("fusion", [])
    assert department in [result["fields"]["main_category"] for result in answer["results"][:3]]


def test_the_showroom_fills_the_console_and_says_that_it_is_made_up(showroom):
    _, client = showroom
    assert "made up" in client.get("/backends").json()["notice"]

    def ranked_scenarios():
        return {row["scenario"] for row in client.get("/stats").json()["scenarios"]}

    pages = {"home", "product", "cart", "search", "email"}
    wait_until(lambda: ranked_scenarios() >= pages, "the sums", 20)
    wait_until(lambda: client.get("/stats").json()["total"]["money"] > 0, "the money", 20)
    [test] = [test for test in client.get("/tests").json()["tests"] if test["scenario"] == "home"]
    assert (test["goal"], test["control"]) == ("revenue", "no-personalisation")
    assert all(arm["users"] for arm in test["arms"])


def test_the_user_of_the_docs_keeps_to_coffee_on_every_date():
    visits = Crowd(visits_a_day=5).visits(0, 365 * DAY, old_page)
    seen = {event["item_id"] for visit in visits for event in visit if event["user_id"] == "u1"}
    assert {ITEMS[id_]["main_category"] for id_ in seen} == {"Kitchen"}


def ids(answer):
    return [result["id"] for result in answer["results"]]


def items(answer):
    return [ITEMS[id_] for id_ in ids(answer)]


def best_department(answer):
    """Return the department of the best result."""
    return items(answer)[0]["main_category"]


def stored(count):
    return {"accepted": count, "duplicates": 0}


def test_the_readme_s_request_puts_the_headlamp_first(terminal):
    [request] = [text for _, text in code_blocks(ROOT / "README.md") if "curl " in text]
    terminal.run(request)
    answer = terminal.answers[-1]
    assert (ids(answer)[0], answer["backend"], answer["warnings"]) == ("headlamp", "fusion", [])


def test_the_home_page_guide(terminal):
    home, click, stranger, view, visitor, promoted = terminal.follow("home-page.md")
    assert (home["arm"], len(ids(home))) == ("fusion", 5)
    assert "Kitchen" in [item["main_category"] for item in items(home)]
    assert all(item["in_stock"] for item in items(home))
    assert click == view == stored(1)
    assert (stranger["fallback"]["reason"], len(ids(stranger))) == ("no_history", 5)
    assert (visitor["fallback"], best_department(visitor)) == (None, "Pets")
    assert (ids(promoted)[0], promoted["warnings"]) == ("office-chair", [])


def test_the_product_page_guide(terminal):
    related, cheap, together, changed, in_stock = terminal.follow("product-page.md")
    assert best_department(related) == best_department(together) == "Office"
    assert not {"laser-printer", "toner"} & {*ids(related), *ids(together)}
    assert {(item["main_category"], item["price"] < 30) for item in items(cheap)} == {
        ("Kitchen", True)
    }
    assert changed == {"accepted": 1}
    assert "printer-paper" in set(ids(related)) - set(ids(in_stock))
    assert len(ids(related)) == len(ids(in_stock)) == 4


def test_the_cart_guide(terminal):
    likeliest, order, dearest, shipped_free = terminal.follow("cart.md")
    assert (best_department(likeliest), len(ids(likeliest))) == ("Kitchen", 3)
    assert not {"kettle", "pour-over"} & set(ids(likeliest))
    assert order == stored(3)
    assert dearest["warnings"] == []
    assert ids(dearest)[0] != "paper-filters"
    assert [12 <= item["price"] < 100 for item in items(shipped_free)] == [True] * 3


def test_the_search_guide(terminal):
    hits, click, typo, nothing, first, second = terminal.follow("search.md")
    # Which filter wins is a close call in so small a shop, whose traffic changes with the date.
    assert set(ids(hits)[:2]) == {"paper-filters", "water-filter"}
    assert click == stored(1)
    assert "Coffee" in items(typo)[0]["categories"]
    assert [warning["code"] for warning in nothing["warnings"]] == ["no_match"]
    assert best_department(first) == best_department(second) == "Pets"
    assert len({*ids(first), *ids(second)}) == 6


def test_the_email_guide(showroom, terminal):
    _, client = showroom
    served = client.post("/recommend", json={"scenario": "email", "user_id": "u1", "record": False})
    mail, click = terminal.follow("email.md")
    lines = (terminal.folder / "out" / "mail.csv").read_text().splitlines()
    [shown] = [text for language, text in code_blocks(GUIDES / "email.md") if language == "csv"]
    assert lines[0] == shown.splitlines()[0]
    rows = list(csv.DictReader(lines))
    assert set(Counter(row["user_id"] for row in rows).values()) == {4}
    assert ids(served.json())[0] in [row["item_id"] for row in rows if row["user_id"] == "u1"]
    assert len(set(ids(mail)) - {"coffee-grinder"}) == 4
    assert click == stored(1)


def test_the_a_b_test_guide(showroom, terminal):
    _, client = showroom
    started, ranking, _, shipped = terminal.follow("run-a-test.md")
    assert started["split"] == {"passthrough": 50, "fusion": 50}
    assert (ranking["arm"], ids(ranking)[0]) == ("fusion", "tamper")
    assert (shipped["split"], shipped["backend"]) == (None, "fusion")

    def running():
        return {test["scenario"]: test["running"] for test in client.get("/tests").json()["tests"]}

    wait_until(lambda: running() == {"home": True, "category": False}, "the test's end", 20)


@pytest.mark.slow
def test_the_retrain_guide(showroom, terminal):
    _, client = showroom
    [listed] = terminal.follow("retrain.md")
    [run] = listed["retrains"]
    assert run["outcome"] in ("passed", "kept")
    assert run["counts"]["live_events"] > 0
    assert run["bundle"] == listed["current"] != listed["previous"]
    assert client.get("/retrains").json()["current"] == listed["previous"]


def test_each_guide_is_followed_by_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert [
        page.name for page in GUIDES.glob("*.md") if f'follow("{page.name}")' not in tests
    ] == []


def test_a_later_start_keeps_what_was_published_and_sends_the_missed_traffic(showroom):
    shop, client = showroom
    published = client.put("/scenarios/email", json={"version": 0, "top_n": 2}).json()
    mark = shop.mark.read_text()
    shop.prepare()
    assert shop.mark.read_text() == mark

    # Now a month has passed. The traffic borrows the running service, which saves a start.
    month_ago = time.time() - 30 * DAY
    shop.mark.write_text(str(month_ago))
    shop.crowd = Crowd(visits_a_day=4)
    with patch("examples.showroom.shop.private_service", return_value=nullcontext(client)):
        shop.prepare()
    assert float(shop.mark.read_text()) >= float(mark)
    since = f"{datetime.fromtimestamp(month_ago, UTC):%F}"

    def days_with_traffic():
        return len({row["day"] for row in client.get(f"/stats?from={since}").json()["days"]})

    wait_until(lambda: days_with_traffic() >= 14, "two weeks of traffic", 20)
    assert days_with_traffic() <= 16
    assert client.get("/scenarios/email").json() == published
