"""A trained bundle's users and cases, and long lists on a phone and by keyboard."""

import pytest
from playwright.sync_api import expect

from tests.playground.actions import column, enter_key, paste
from tests.support import shop
from tests.support.server import client_for, serve

IDS = [*shop.TITLES, *(f"new-{number}" for number in range(200 - len(shop.TITLES)))]


@pytest.fixture(scope="module")
def service(shop_bundle, tmp_path_factory):
    state = str(tmp_path_factory.mktemp("state"))
    backends = ["fusion", "lexical", "passthrough"]
    settings = {"bundle": shop_bundle, "state": state, "enabled_backends": backends}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEXTRANK_WRITE_KEYS", "writer")
        with serve(api_keys=["ranker"], **settings) as client:
            patch.undo()
            yield client


def test_a_user_or_a_case_loads_with_one_click_for_a_key_that_may_read_them(visit, service):
    page = visit(service)
    enter_key(page, "ranker")
    expect(page.locator("#user-limit")).to_be_visible()
    for offer in ("#user-form", "#random-user", "#random-case"):
        expect(page.locator(offer)).to_be_hidden()

    enter_key(page, "writer")
    page.click("#random-user")
    expect(page.locator("#user-note")).to_contain_text("events. The candidates are from /recommend")
    with client_for(service.base_url.port, ["writer"]) as writer:
        history = writer.get(f"/users/{page.input_value('#user')}").json()["history"]
    expect(page.locator("#history span")).to_have_text(
        [shop.TITLES[each["id"]] for each in history]
    )

    page.click("#random-case")
    expect(column(page, "fusion", ".result .target")).to_have_count(1)
    most_signals = "all => Math.max(...all.map((each) => each.querySelectorAll('span').length))"
    assert column(page, "fusion", ".reason").evaluate_all(most_signals) == 3
    page.check("#all-signals")
    assert column(page, "fusion", ".reason").evaluate_all(most_signals) > 3
    explained = column(page, "fusion", ".reason span").evaluate_all("all => all.map(s => s.title)")
    assert explained
    assert set(explained) <= set(page.locator("#signals dd").all_text_contents())


def test_an_erased_users_case_is_not_shown(shop_bundle, tmp_path):
    users = {case["user_id"] for case in shop.read_cases(shop_bundle)}
    with serve(
        bundle=shop_bundle, state=str(tmp_path / "state"), enabled_backends=["lexical"]
    ) as client:
        assert client.get("/cases/random").json()["user_id"] in users
        for user_id in users:
            client.delete(f"/users/{user_id}").raise_for_status()
        assert client.get("/cases/random").json()["code"] == "no_cases"


def test_two_hundred_candidates_stay_usable_on_a_phone_and_by_keyboard(visit, service):
    visit.page.set_viewport_size({"width": 360, "height": 800})
    page = visit(service)
    enter_key(page, "ranker")
    expect(column(page, "fusion", ".result")).to_have_count(8)
    assert page.locator("#results").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.get_by_role("checkbox", name="passthrough").check()
    paste(page, "candidates", "\n".join(IDS))
    for name in ("fusion", "lexical", "passthrough"):
        expect(column(page, name, ".result")).to_have_count(200)
    expect(column(page, "passthrough", ".latency")).to_contain_text("ms")

    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert (
        page.locator("#search").evaluate("box => box.getBoundingClientRect().top + scrollY") < 800
    )
    last_row = page.locator("tbody tr").last
    assert len({cell.bounding_box()["y"] for cell in last_row.locator(".result").all()}) == 1
    assert last_row.locator("th").evaluate("th => th.scrollWidth <= th.clientWidth")
    remove = page.locator("#candidates button").first.bounding_box()
    assert min(remove["width"], remove["height"]) >= 24

    page.focus("#rank")
    stops = 0
    while not page.evaluate("document.activeElement.matches('.title')"):
        page.keyboard.press("Tab")
        assert (stops := stops + 1) < 45
    for key in ("End", "ArrowUp", "ArrowRight"):
        page.keyboard.press(key)
    expect(column(page, "lexical", ".title").nth(198)).to_be_focused()
    expect(page.locator(".followed")).to_have_count(3)

    page.locator("#candidates button").first.focus()
    for key in ("ArrowRight", "Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#candidates li")).to_have_count(198)
    expect(page.locator("#candidates button").nth(1)).to_be_focused()
