"""Starting, reading and stopping A/B tests in the console."""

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
from tests.hosted.conftest import running_vendor  # noqa: F401

RULES = {"exclude": ["jug"]}


@pytest.fixture(scope="module")
def client(tmp_path_factory, running_vendor):  # noqa: F811
    scenarios = {MARKUP: {"rules": RULES}, "home": {}, "cart": {}}
    backends = {"enabled_backends": ["lexical", "jev"], "default_backend": "lexical"}
    with shop(tmp_path_factory.mktemp("state"), scenarios=scenarios, **backends) as client:
        yield client


def stored(client, name):
    return next(
        each for each in client.get("/scenarios").json()["scenarios"] if each["name"] == name
    )


def test_against_no_personalisation_by_keyboard_on_a_phone(visit, client):
    visit.page.set_viewport_size(PHONE)
    page = console(visit, client)
    tab_to(page, page.get_by_role("link", name="Tests", exact=True)).press("Enter")
    tab_to(page, page.get_by_role("combobox", name="Scenario")).type("<svg")
    tab_to(page, page.get_by_role("button", name="Start the test")).press("Enter")
    expect(page.get_by_role("status")).to_have_text(f"The test on “{MARKUP}” has started.")
    started = stored(client, MARKUP)
    assert list(started["split"].items()) == [("no-personalisation", 10), ("lexical", 90)]
    assert (started["goal"], started["rules"]) == ("revenue", RULES)
    expect(page.locator(".verdict strong")).to_contain_text("Wait")
    assert_fits_and_is_text(page)

    tab_to(page, page.get_by_role("button", name="Stop the test on")).press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("no verdict yet")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert stored(client, MARKUP) == started
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("dialog").get_by_role("radio").first).press("ArrowDown")
    assert_fits_and_is_text(page)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("All its users now get lexical.")
    stopped = stored(client, MARKUP)
    assert (stopped["split"], stopped["backend"], stopped["rules"]) == (None, "lexical", RULES)


def test_a_hosted_arm_wins_and_stays(visit, client, running_vendor):  # noqa: F811
    page = console(visit, client, "tests")
    page.get_by_role("combobox", name="Scenario").select_option("home")
    page.get_by_label("Compare backends").check()
    page.get_by_role("combobox", name="Arm 2").select_option("jev")
    expect(page.locator("#start-test .warning")).to_contain_text("jev may be slow or billed")
    page.get_by_label("Control: share").fill("60")
    page.get_by_role("button", name="Start the test").click()
    expect(page.get_by_role("alert")).to_contain_text("The shares add up to 110%")
    page.get_by_label("Control: share").fill("50")
    page.get_by_role("button", name="Start the test").click()
    expect(page.get_by_role("status")).to_contain_text("has started")

    events = []
    for n in range(200):
        shown, answer = rank(
            client, f"u{n}", days_ago(3 - n // 100 * 2), scenario="home", history=["pan"]
        )
        if n % 10 < (9 if answer["backend"] == "jev" else 3):
            events.append(shown | {"item_id": "mug", "type": "view"})
    post(client, "/events", events=events)
    wait_for_sums(client, len(events))
    assert running_vendor.calls

    page.get_by_role("link", name="Tests", exact=True).click()
    card, test = (
        page.get_by_role("region", name="Test on home"),
        client.get("/tests").json()["tests"][0],
    )
    expect(card.locator(".verdict strong")).to_contain_text("Ship jev")
    expect(card.locator(".warning")).to_contain_text("has run for only 2 days")
    low = test["arms"][1]["clicks"]["low"]
    expect(card.get_by_role("row", name="jev Winner")).to_contain_text(
        f"{100 * low:+.1f}".removesuffix(".0") + "% to"
    )
    page.set_viewport_size(PHONE)
    assert_fits_and_is_text(page)

    card.get_by_role("button", name="Stop the test").click()
    expect(page.get_by_role("radio", name="jev the winner")).to_be_checked()
    page.get_by_role("dialog").get_by_role("button", name="Stop the test").click()
    expect(card.get_by_text("Ended", exact=True)).to_be_visible()
    assert rank(client, "u0", days_ago(0), scenario="home", history=["pan"])[1]["backend"] == "jev"


def test_a_failed_start_says_what_became_of_it(visit, client):
    page = console(visit, client, "tests")
    start, status = page.get_by_role("button", name="Start the test"), page.get_by_role("status")
    page.get_by_role("combobox", name="Scenario").select_option("cart")
    theirs = client.put("/scenarios/cart", json={"version": 0, "top_n": 3}).json()
    start.click()
    expect(status).to_contain_text("Nothing changed, because someone else has changed “cart”")

    down = {"status": 503, "code": "store_unavailable", "detail": "The store is down."}
    page.route("**/scenarios/cart", lambda route: route.fulfill(status=503, json=down), times=1)
    start.click()
    expect(status).to_contain_text("Nothing changed. The store is down.")

    page.route("**/scenarios/cart", lambda route: route.abort(), times=1)
    start.click()
    expect(status).to_contain_text("Nothing has changed so far")
    assert client.get("/scenarios/cart").json() == theirs

    # This time the write arrives, and only its answer is lost.
    page.route("**/scenarios/cart", lambda route: route.fetch() and route.abort(), times=1)
    start.click()
    expect(status).to_contain_text("has started")
    assert (stored(client, "cart")["top_n"], stored(client, "cart")["goal"]) == (3, "revenue")
