"""The console's figures, who may see them, and what it says before there are any."""

import os
import subprocess
import time

import pytest
from playwright.sync_api import expect

from tests.console.visiting import (
    MARKUP,
    PHONE,
    assert_fits_and_is_text,
    console,
    days_ago,
    post,
    rank,
    shop,
    tab_to,
    wait_for_sums,
)
from tests.playground.actions import enter_key

CHART = "Chart.getChart(document.querySelector('canvas[aria-label^=Attributed]'))"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Last week had 4 rankings and an order of 20. This week has 8, and orders of 30 and 5."""
    settings = {"scenarios": {"home": {}, MARKUP: {}}, "notice": f"Made up {MARKUP}"}
    with shop(tmp_path_factory.mktemp("state"), enabled_backends=["lexical"], **settings) as client:
        old = [rank(client, f"old{n}", days_ago(9), scenario="home")[0] for n in range(4)]
        new = [rank(client, f"new{n}", days_ago(2), scenario="home")[0] for n in range(6)]
        odd = rank(client, "odd", days_ago(1), scenario=MARKUP)[0]
        rank(client, "seeker", days_ago(0), ["pan"], query=MARKUP)
        bought = {"type": "purchase", "order_id": "o"}
        events = [
            old[0] | bought | {"item_id": "mug", "value": 20},
            new[0] | bought | {"item_id": "mug", "value": 10},
            new[0] | bought | {"item_id": "pot", "value": 20},
            new[1] | {"item_id": "mug", "type": "view"},
            odd | bought | {"item_id": "pot", "value": 5},
            {"user_id": "walk-in", "item_id": "jug", "value": 100, "time": days_ago(1)} | bought,
        ]
        post(client, "/events", events=events)
        wait_for_sums(client, len(events))
        yield client


def tile(page, name):
    return page.get_by_role("region", name=name, exact=True)


def row(page, table, name):
    rows = page.get_by_role("table", name=table).get_by_role("row")
    return rows.filter(has=page.get_by_role("rowheader", name=name)).get_by_role("cell")


def test_it_opens_on_this_week_against_the_last(visit, client):
    page = console(visit, client)
    expect(tile(page, "Rankings")).to_contain_text("8▲ 100% from 4")
    expect(tile(page, "Clicks")).to_contain_text("4▲ 300% from 1")
    expect(tile(page, "Orders")).to_contain_text("2▲ 100% from 1The whole shop had 3")
    expect(tile(page, "Attributed money")).to_contain_text("35.00▲ 75% from 20.00")
    expect(row(page, "By scenario", "home")).to_contain_text(["6", "3", "1no change", "30.00"])
    expect(row(page, "By scenario", MARKUP)).to_contain_text(["1", "1", "1", "5.00"])
    expect(row(page, "Most shown", "Blue mug")).to_have_text(["7", "2", "1"])
    expect(row(page, "Most bought", MARKUP)).to_have_text(["7", "2", "25.00"])
    expect(row(page, "Searches that led to nothing", MARKUP).first).to_have_text("1")
    expect(page.locator("#banner")).to_have_text(f"Made up {MARKUP}")
    for words in ("Today is not over", "showed 3 items", "An order counts once", "not extra"):
        expect(page.locator("main")).to_contain_text(words)

    plotted = page.wait_for_function(f"{CHART}?.data.datasets.map((set) => [set.label, set.data])")
    assert dict(plotted.json_value()) == {
        "home": [0, 0, 0, 0, 30, 0, 0],
        MARKUP: [0, 0, 0, 0, 0, 5, 0],
        "(no scenario)": [0] * 7,
        "Period before": [0, 0, 0, 0, 20, 0, 0],
    }
    light = page.evaluate(f"{CHART}.options.scales.x.ticks.color")
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"(light) => {CHART}.options.scales.x.ticks.color !== light", arg=light)


def test_periods_and_tables_by_keyboard_on_a_phone(visit, client):
    visit.page.set_viewport_size(PHONE)
    page = visit(client, "/console")
    tab_to(page, page.locator("#key")).type("writer\n")
    tab_to(page, page.get_by_label("Period")).type("Yesterday")
    expect(tile(page, "Attributed money").locator("strong")).to_have_text("5.00")
    expect(page.locator("main")).not_to_contain_text("Today is not over")
    tab_to(page, page.get_by_text("Show as a table").last).press("Enter")
    cells = page.get_by_role("table", name="Attributed money by day").get_by_role("cell")
    expect(cells).to_have_text(["5.00", "5.00", "30.00"])
    assert_fits_and_is_text(page)

    page.get_by_label("Period").select_option(label="Other dates…")
    page.get_by_label("From").fill(time.strftime("%F", time.gmtime(days_ago(400))))
    assert "366 days" in page.get_by_label("Until").evaluate("field => field.validationMessage")
    page.get_by_label("From").fill(time.strftime("%F", time.gmtime(days_ago(9))))
    page.get_by_label("From").press("Enter")
    expect(tile(page, "Attributed money")).to_contain_text("55.00 None in the period before")
    assert_fits_and_is_text(page)


def test_other_keys_see_only_a_message(visit, client):
    page = console(visit, client)
    refusals = {"ranker": "Enter a write key", "wrong": "refused", "public": "Enter a write key"}
    for key, words in refusals.items():
        expect(tile(page, "Orders")).to_be_visible()
        enter_key(page, key)
        expect(page.locator("main > p:only-child")).to_contain_text(words)
        expect(page.get_by_role("navigation")).to_be_hidden()
        enter_key(page, "writer")


def test_figures_that_cannot_be_read_are_not_shown_as_zero(visit, client):
    down = {"status": 503, "code": "store_unavailable", "detail": "The store is down."}
    visit.page.route("**/stats", lambda route: route.fulfill(status=503, json=down))
    page = console(visit, client)
    expect(page.get_by_role("alert")).to_contain_text("could not be loaded. The store is down.")
    expect(tile(page, "Orders")).to_have_count(0)


def test_with_no_data_it_gives_requests_that_work(visit, tmp_path):
    visit.page.set_viewport_size(PHONE)
    with shop(tmp_path, enabled_backends=["lexical"]) as client:
        page = console(visit, client)
        expect(page.get_by_text("No rankings or events have arrived yet")).to_be_visible()
        assert_fits_and_is_text(page)
        ask, tell = page.locator("pre").all_text_contents()
        shell = f"""KEY=writer; id=$({ask} -s | grep -o '"ranking_id":"[^"]*' | cut -d'"' -f4)\n"""
        shell += tell.replace("RANKING_ID", "'$id'")
        subprocess.run(shell, shell=True, check=True, env={"PATH": os.environ["PATH"]})
        wait_for_sums(client, 1)
        page.get_by_role("link", name="Overview").click()
        expect(tile(page, "Attributed money").locator("strong")).to_have_text("19.90")
        expect(page.locator("pre")).to_have_count(0)
