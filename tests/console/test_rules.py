"""Editing a scenario's rules, previewing them, publishing them and going back."""

import json
import tomllib
from dataclasses import replace
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from nextrank.rules.parsing import parse_rules
from tests.console.visiting import MARKUP, PHONE, assert_fits_and_is_text, tab_to
from tests.playground.actions import add_rule, pick
from tests.support.server import serve

ITEMS = [
    {"item_id": "mug", "title": "Blue mug", "brand": "Acme", "price": 8, "in_stock": True},
    {"item_id": "pan", "title": "Iron pan", "brand": "Acme", "price": 30, "in_stock": False},
    {"item_id": "jug", "title": "Glass jug", "brand": "Birch", "price": 12, "in_stock": True},
    {"item_id": "pot", "title": MARKUP, "brand": MARKUP, "price": 50, "in_stock": True},
]
INTRICATE = tomllib.loads("""
exclude = ["pan", 17, 9007199254740993]
exclude_seen = ["purchase", "Return"]
diversity = 0.37
max_seen = { count = 0 }
max_per = [{ attribute = "brand", count = 2, window = 10 }, { attribute = "size", count = 1 }]
pin = [
  { id = 17, position = 3, from = 2031-01-02T08:30:15.25+05:30, until = 2031-01-09 },
  { id = "mug", position = 1, from = 1700000000000, until = "2031-W02-1" },
]
boost = [
  { where = {}, by = 0.3, until = "2031-01-05T00:00" },
  { where = { title = "Blue mug", size = { exists = false } }, by = 7, from = "2031-01-01 09:00" },
  { where = { in_stock = { in = [true, false] }, brand = { in = [] } }, by = 1e6 },
]
[filter]
price = { gt = 0, gte = 0.5, lt = 1e3, lte = 999, ne = 13, not_in = [14], exists = true }
brand = { eq = "Acme", in = ["Acme", "Birch"], not_in = [] }
id = { in = ["mug", 9007199254740993], ne = "jug" }
in_stock = { ne = false }
__proto__ = { ne = "" }
""")
TEST = {"split": {"no-personalisation": 1.0, "lexical": 9.0}, "goal": "orders", "gain": 0.2}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    catalog = tmp_path_factory.mktemp("catalog") / "items.jsonl"
    catalog.write_text("\n".join(map(json.dumps, ITEMS)))
    scenarios = {"home": {}, "intricate": {"rules": INTRICATE}}
    return {"catalog": catalog, "scenarios": scenarios, "enabled_backends": ["lexical"]}


@pytest.fixture(scope="module")
def service(settings, tmp_path_factory):
    with serve(state=str(tmp_path_factory.mktemp("state")), **settings) as client:
        yield client


def read(service, name):
    return service.get(f"/scenarios/{quote(name, safe='')}").json()


def put(service, name, **settings):
    service.put(f"/scenarios/{name}", json=settings).raise_for_status()


def rules_of(visit, service, name):
    page = visit(service, "/console#rules")
    page.locator(".workbench").wait_for()
    page.locator(".scenarios select").select_option(name)
    page.locator(":not([inert]) > .workbench").wait_for()
    return page


def press(page, words, outcome):
    page.get_by_role("button", name=words, exact=True).click()
    expect(page.locator(".outcome")).to_contain_text(outcome)


def meaning(document):
    """Return the rules as the engine applies them, without their spelling or order."""
    rules = parse_rules(document)

    def tests(conditions):
        return {condition._replace(written_at="") for condition in conditions}

    boosts = [boost._replace(where=tests(boost.where)) for boost in rules.boost]
    return replace(rules, filter=tests(rules.filter), boost=boosts)


def test_rules_from_a_file_keep_their_meaning_through_the_editor(visit, service):
    page = rules_of(visit, service, "intricate")
    expect(page.locator(".rule")).to_have_count(12)
    expect(page.get_by_label("From (UTC)").nth(1)).to_have_value("2031-01-02T03:00")
    page.locator(".rule :is(input, select)").evaluate_all("all => all.forEach((f) => f.focus())")
    page.get_by_label("Number of results").fill("7")
    page.reload()  # the draft goes through the tab's storage too
    press(page, "Publish", "Version 1 is live")
    published = read(service, "intricate")
    assert published["top_n"] == 7
    assert meaning(published["rules"]) == meaning(INTRICATE)


def test_each_rule_says_what_it_matches_and_what_stops_it(visit, service):
    pins = [
        {"id": "pan", "position": 2},
        {"id": "mug", "position": 1, "until": "2099-01-01"},
        {"id": "jug", "position": 1, "from": "2099-01-01"},
        {"id": "pot", "position": 1, "until": "2020-05-01"},
    ]
    boosts = [{"where": where, "by": 2} for where in ({"brand": "Elm"}, {"price": 30})]
    rules = {"filter": {"in_stock": True}, "exclude": ["gone"], "boost": boosts, "pin": pins}
    put(service, "notes", rules=rules)
    page = rules_of(visit, service, "notes")
    expect(page.locator(".rule-notes")).to_contain_text(
        [
            "It matches 3 of 4 items: “Blue mug”, “Glass jug”",
            "It matches nothing: the catalog lacks “gone”.",
            "It matches nothing in the catalog",
            "It matches 1 of 4 items: “Iron pan”.The “Show only” rule removes all of them.",
            "This pin does nothing: the “Show only” rule removes the item.",
            "Place 1 is also wanted by “Glass jug”.",
            "It has not begun yet: it starts on 1 Jan 2099.",
            "Its dates are over: it ended on 1 May 2020.",
        ]
    )
    page.get_by_label("First day").nth(4).fill("2099-01-02")
    expect(page.locator(".rule-notes").nth(5)).to_have_text("It pins 1 item.")
    page.get_by_label("Last day").nth(4).fill("2099-01-01")
    expect(page.locator(".unfinished")).to_have_text("Not finished. It ends before it begins.")
    press(page, "Publish", "Nothing was published")
    assert read(service, "notes")["version"] == 1


def test_a_promotion_is_made_previewed_and_published_by_keyboard_on_a_phone(visit, service):
    service.post("/events", json={"events": [{"user_id": MARKUP, "item_id": "mug"}]})
    visit.page.set_viewport_size(PHONE)
    page = visit(service, "/console#rules")
    keys = tab_to(page, page.get_by_role("button", name="New scenario"))
    keys.press("Enter")
    keys.insert_text(MARKUP)
    keys.press("Enter")
    expect(page.get_by_text("Once it is published")).to_be_visible()
    tab_to(page, page.get_by_text("Add a rule")).press("Enter")
    tab_to(page, page.get_by_role("button", name="Move items up or down")).press("Enter")
    tab_to(page, page.get_by_label("Attribute")).type("brand")
    tab_to(page, page.get_by_role("combobox", name="Value")).insert_text(MARKUP[:9])
    keys.press("Enter")
    expect(page.locator(".rule .chips span")).to_have_text(MARKUP)
    tab_to(page, page.get_by_label("Last day")).type("01012099")
    expect(page.locator(".rule-notes")).to_have_text(f"It matches 1 of 4 items: “{MARKUP}”.")
    tab_to(page, page.get_by_role("button", name="Publish")).press("Enter")
    expect(page.locator(".outcome")).to_contain_text("Published")
    boost = {"where": {"brand": MARKUP}, "by": 2, "until": "2099-01-01"}
    assert read(service, MARKUP)["rules"] == {"boost": [boost]}

    tab_to(page, page.get_by_label("For the user")).insert_text(MARKUP)
    tab_to(page, page.get_by_label("Searching for")).insert_text(MARKUP)
    keys.press("Enter")
    expect(page.locator(".preview")).to_contain_text("This user has 1 event.")
    expect(page.get_by_label("Live now").locator(".name").first).to_have_text(MARKUP)
    assert_fits_and_is_text(page)
    assert service.get(f"/users/{quote(MARKUP, safe='')}").json()["rankings"] == []


def test_a_preview_shows_what_moves_on_a_day_and_undo_keeps_a_running_test(visit, service):
    put(service, "tested", rules={"exclude": ["pan"]})
    page = rules_of(visit, service, "tested")
    pin = add_rule(page, "Pin an item to a place")
    pick(pin, "Item to pin", "Glass")
    pin.get_by_label("Last day").fill("2099-01-01")
    pick(page.locator(".preview"), "With a cart of", "Blue")
    page.get_by_label("On the day").fill("2099-01-01")
    pin.get_by_label("Place", exact=True).fill("2")
    expect(page.get_by_label("Live now").locator(".name")).to_have_text(["Glass jug", MARKUP])
    expect(page.get_by_label("With your draft").locator(".move")).to_have_text(["▲ 1", "▼ 1"])
    page.get_by_label("On the day").fill("2099-01-02")
    expect(page.locator(".preview")).to_contain_text("Your draft changes nothing")

    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="Rules").click()
    expect(pin).to_contain_text("Glass jug")
    put(service, "tested", rules={"exclude": ["pan"]}, **TEST)
    press(page, "Publish", "Version 3 is live")
    assert read(service, "tested").items() >= TEST.items()
    assert read(service, "tested")["rules"]["pin"][0]["id"] == "jug"
    press(page, "Undo the last change to the rules", "Version 4 is live")
    assert read(service, "tested").items() >= (TEST | {"rules": {"exclude": ["pan"]}}).items()

    page.locator(".versions summary", has_text="Version 3").click()
    expect(page.locator(".versions")).to_contain_text("Pin “Glass jug” to place 2, until 1 Jan")
    press(page, "Use as the draft", "The draft is now version 3")
    expect(pin).to_contain_text("Glass jug")


def test_a_failed_publish_or_a_conflict_changes_nothing_and_keeps_the_draft(visit, service):
    put(service, "busy", rules={"diversity": 0.3})
    page = rules_of(visit, service, "busy")
    page.get_by_label("Number of results").fill("3")

    def publish_through(answer, outcome):
        page.route("**/scenarios/busy", answer, times=1)
        press(page, "Publish", outcome)
        expect(page.get_by_label("Number of results")).to_have_value("3")

    down = {"status": 503, "code": "store_unavailable", "detail": "The store is down."}
    publish_through(lambda route: route.fulfill(status=503, json=down), "Nothing was changed")
    publish_through(lambda route: route.abort(), "The change is not live")
    assert read(service, "busy")["version"] == 1

    put(service, "busy", rules={"exclude": ["mug"]})
    press(page, "Publish", "Someone else changed this scenario")
    expect(page.locator(".outcome li")).to_have_text("Hide “Blue mug”.")
    assert read(service, "busy")["rules"] == {"exclude": ["mug"]}
    press(page, "Start again from theirs", "This is their version")
    expect(page.locator(".rule h3")).to_contain_text("Hide items")
    press(page, "Bring my edits back", "Your edits are back")
    press(page, "Publish", "Someone else changed this scenario")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/scenarios/busy", lose_the_answer, times=1)
    press(page, "Replace theirs with my draft", "Published. Version 3 is live")
    assert read(service, "busy").items() >= {"rules": {"diversity": 0.3}, "top_n": 3}.items()


def test_without_state_a_draft_is_previewed_and_publishing_says_what_it_needs(visit, settings):
    with serve(**settings) as client:
        page = rules_of(visit, client, "home")
        pick(add_rule(page, "Hide items"), "Items to hide", "Blue")
        expect(page.get_by_label("Live now").locator(".changed")).to_have_text("Blue muggone")
        expect(page.locator(".standing")).to_contain_text("started with --state")
        expect(page.get_by_role("button", name="Publish")).to_be_disabled()
