import json
import os
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from unittest.mock import patch

import pytest

from examples.showroom.crowd import DAY, Crowd
from examples.showroom.shop import CONFIG, Shop
from nextrank.data.items import read_items
from nextrank.settings import load_settings
from tests.deploy.tools import EXAMPLES
from tests.support.server import serve, wait_until

BEST = {
    "request.json": {"sleeping-pad", "headlamp", "tent-stakes"},
    "request-inline.json": {"strings"},
    "request-explain.json": {"coffee-beans", "puppy-treats"},
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("request*.json")), ids=lambda path: path.name)
def test_each_example_puts_the_related_items_first(path, example_service):
    answer = example_service.post("/rerank", content=path.read_bytes()).json()
    assert (answer["backend"], answer["warnings"]) == ("semantic", [])
    best = BEST[path.name]
    assert {result["id"] for result in answer["results"][: len(best)]} == best
    assert ("explanation" in answer) == ("explain" in path.name)


def test_the_example_cases_use_only_catalog_items():
    cases = list(map(json.loads, (EXAMPLES / "cases.jsonl").read_text().splitlines()))
    used = {item for case in cases for item in case["history"] + case["retrieved"]}
    assert {case["target"] for case in cases} <= used <= set(read_items(EXAMPLES / "catalog.jsonl"))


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
    folder = tmp_path_factory.mktemp("out") / "showroom"
    (folder / "bundle").mkdir(parents=True)
    (folder / "bundle" / "manifest.json").write_text("{")
    shop = Shop(folder, visits_a_day=20, export_days=40, traffic_days=3, retrains=False)
    with patch.dict(os.environ, NEXTRANK_API_KEYS="not-for-the-made-up-traffic"):
        shop.prepare()
    settings = load_settings({"config": CONFIG, "bundle": shop.bundle, "state": shop.state})
    with serve(**settings.model_dump()) as client:
        yield shop, client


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
    wait_until(lambda: ranked_scenarios() == pages, "the sums", 20)
    wait_until(lambda: client.get("/stats").json()["total"]["money"] > 0, "the money", 20)
    [test] = client.get("/tests").json()["tests"]
    assert (test["goal"], test["control"]) == ("revenue", "no-personalisation")
    assert all(arm["users"] for arm in test["arms"])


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
