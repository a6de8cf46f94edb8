"""Building lists, comparing their rankings, and what goes wrong meanwhile."""

import json
import shlex

import pytest
from playwright.sync_api import expect

from nextrank.backends.base import Scores
from tests.deploy.tools import EXAMPLES, output, program
from tests.playground.actions import add, add_rule, column, enter_key, paste, pick
from tests.service.bundles import write_bundle
from tests.service.stubs import Stub, as_scores, failing
from tests.support.server import serve
from tests.support.vendors import FakeVendor

AWKWARD = """<img src=x onerror="document.title='run'"> it's $(echo run) `echo run` \\ ! 茶"""
CASE = {
    "history": [{"title": "Red tent"}],
    "candidates": [{"title": "Printer ink"}, {"title": "Red tent pegs"}],
    "rules": {"diversity": 0.1},
}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    scenarios = {"sale": {"backend": "lexical", "rules": {"exclude": ["toner"]}}}
    catalog, state = EXAMPLES / "catalog.jsonl", str(tmp_path_factory.mktemp("state"))
    with serve(catalog=catalog, scenarios=scenarios, state=state, notice=AWKWARD) as client:
        yield client


def test_it_opens_on_a_comparison_and_follows_each_edit(visit, example):
    page = visit(example)
    best = column(page, "semantic", ".result").first
    expect(best.locator(".title")).to_have_text("Inflatable sleeping pad")
    expect(best.locator(".move")).to_have_text("▲ 6")
    expect(best.locator(".reason")).to_contain_text("lifted by Down sleeping bag")
    expect(page.locator("#signals dt")).to_contain_text(["meaning"])
    with page.expect_response(
        lambda r: "/rerank" in r.url and "explain" not in r.request.post_data
    ):
        page.click("#rank")  # the latency is that of a request without explanations
    expect(column(page, "semantic", ".latency")).to_contain_text("ms")

    page.get_by_label("Clear history").click()
    expect(column(page, "semantic", ".warning").first).to_contain_text("no_history")
    add(page, "laser", "laser-printer", "History")
    expect(best.locator(".title")).to_have_text("Black toner cartridge")
    page.get_by_label("Remove Black toner cartridge").click()
    expect(column(page, "semantic", ".result")).to_have_count(7)
    add(page, "toner", "as typed", "Candidate")
    expect(column(page, "passthrough", ".title").last).to_have_text("toner")
    assert '"id":"typed:toner"' in column(page, "lexical", ".curl").text_content()
    column(page, "passthrough", ".title").last.click()
    expect(page.locator("#history span")).to_contain_text(["laser", "toner"], ignore_case=True)

    page.fill("#search", "e")
    expect(page.locator("#found-note")).to_contain_text("first 30 matches")
    page.click("#more")
    expect(page.locator("#found li")).to_have_count(
        len(example.get("/items?limit=200").json()["items"]) + 1
    )
    page.fill("#search", "outdoors")
    page.press("#search", "Enter")
    expect(page.locator("#found li", has_text="Two-person").locator("button").first).to_be_focused()


def sent_by(page, name):
    """Return the body of a column's request, as its curl command shows it."""
    return json.loads(shlex.split(column(page, name, ".curl").text_content())[-1])


def test_rules_and_scenarios_show_what_moved_and_what_was_removed(visit, example):
    page = visit(example)
    page.get_by_role("checkbox", name="sale").check()
    expect(column(page, "sale", ".removed", "scenario")).to_have_text(
        "Black toner cartridge by exclude"
    )
    pick(add_rule(page, "Hide items"), "Items to hide", "game controller")
    pin = add_rule(page, "Pin an item to a place")
    expect(pin).to_contain_text("Not finished. Choose an item.")
    pick(pin, "Item to pin", "dog bed")
    expect(column(page, "passthrough", ".result mark")).to_have_text("pin: 3 → 1")
    expect(column(page, "sale", ".removed li", "scenario")).to_have_count(2)

    boost = add_rule(page, "Move items up or down")
    boost.get_by_label("Attribute").select_option("item")
    pick(boost, "Value", "stapler")
    expect(boost.locator(".warning")).to_have_text("It matches none of the candidates.")
    page.get_by_label("Clear rules").click()
    expect(column(page, "lexical", ".result")).to_have_count(8)
    page.click("#undo")
    expect(page.locator(".rule")).to_have_count(3)


def test_the_whole_request_can_be_chosen_or_pasted(visit, example):
    page = visit(example)
    expect(page.locator("#banner")).to_have_text(AWKWARD)
    assert page.get_by_role("link", name="Console").get_attribute("href") == "console"
    add(page, "stove", "camp-stove", "Cart")
    page.get_by_label("Order by").select_option("likeliness times price")
    page.locator("#scenario select").select_option(index=1)
    page.fill("#query", "hose")
    expect(column(page, "lexical", ".title").first).to_contain_text("Garden hose")
    chosen = {"cart": ["camp-stove"], "objective": {"attribute": "price"}, "scenario": "sale"}
    assert sent_by(page, "lexical").items() >= (chosen | {"query": "hose"}).items()

    body = {"history": [], "candidates": [{"id": "a", "ean": 2**60 + 1}, {"id": "b", "ean": 2**60}]}
    paste(page, "candidates", json.dumps(body | {"rules": {"filtre": {}}}))
    expect(page.locator("#paste-note")).to_contain_text("Did you mean `filter`?")
    body |= {"query": AWKWARD, "rules": {"filter": {"ean": 2**60 + 1}}}
    page.fill("#pasted", json.dumps(body))
    page.click("#paste-replace")
    expect(column(page, "lexical", ".title")).to_have_text(["a"])
    assert sent_by(page, "lexical").items() >= body.items()
    assert page.locator("main img, #banner img").count() == 0


def test_a_click_joins_the_history_on_screen_and_no_slip_loses_the_lists(visit, example):
    page, written = visit(example), []
    page.on("request", lambda r: r.method != "GET" and written.append(r.url.split("/")[-1]))
    beans = column(page, "semantic").get_by_role("button", name="Medium roast coffee beans")
    beans.dblclick()
    history = page.locator("#history span")
    expect(history).to_contain_text(["grinder", "tent", "sleeping bag", "coffee beans"])
    expect(column(page, "semantic", ".title").first).to_contain_text("coffee beans")
    assert history.count() == 4
    assert set(written) == {"rerank"}
    assert sent_by(page, "semantic")["record"] is False
    assert example.get("/backends").json()["state"]["last_event_time"] is None

    for typed, said in (("  ", "Type a user's"), ("nobdy", "is unchanged"), (".", "Type a user's")):
        page.fill("#user", typed)
        page.press("#user", "Enter")
        expect(page.locator("#user-note")).to_contain_text(said)
    assert (history.count(), page.locator("#candidates li").count()) == (4, 8)

    page.get_by_role("button", name="Fill from /recommend").click()
    expect(page.locator("#candidates-count")).not_to_contain_text("8,")
    page.click("#undo")
    page.click("#undo")
    expect(history).to_have_count(3)
    assert page.locator("#candidates li").count() == 8


def test_lists_survive_a_reload_and_the_page_recovers_from_an_outage_or_a_hang(visit, example):
    visit.page.clock.install()
    page = visit(example)
    paste(page, "candidates", "['toner', 'dog-bed', 'no-such-id']")
    expect(page.locator("#candidates-count")).to_have_text("3, 1 not in the catalog")
    page.reload()
    expect(column(page, "lexical", ".result")).to_have_count(3)
    add(page, "laser", "laser-printer", "History")

    page.context.set_offline(True)
    page.fill("#search", "tent")
    page.get_by_label("Remove no-such-id").click()
    expect(page.get_by_role("alert")).to_contain_text("did not answer. Your lists are kept")
    expect(page.locator("#found li")).to_have_count(1)
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(column(page, "lexical", ".result")).to_have_count(2)
    expect(page.locator("#found")).to_contain_text("tent-2p")
    expect(page.locator(".error")).to_have_count(0)

    page.route("**/rerank", lambda route: None)
    with page.expect_request("**/rerank"):
        page.click("#rank")
    page.clock.fast_forward(21_000)
    expect(column(page, "lexical", ".error")).to_have_text("No answer came within 20 s.")
    page.unroute("**/rerank")
    expect(column(page, "lexical", ".facts")).to_be_visible()

    paste(page, "candidates", "unknown-1 unknown-2")
    expect(column(page, "lexical", ".score")).to_have_text(["not scored"] * 2)


def test_item_text_stays_text_on_the_page_and_in_the_curl_command(visit, tmp_path):
    program("curl")
    ids = [f"{number} {AWKWARD}" for number in range(5)]
    bundle = write_bundle(tmp_path / "bundle", dict.fromkeys(ids, AWKWARD))
    with serve(bundle=bundle, enabled_backends=["lexical"], api_keys=["secret"]) as client:
        page = visit(client)
        expect(page.get_by_role("alert")).to_contain_text("needs an API key")
        enter_key(page, "wrong")
        expect(page.get_by_role("alert")).to_contain_text("refused")
        enter_key(page, "secret")
        expect(page.get_by_role("alert")).to_be_hidden()
        add(page, AWKWARD, "as typed", "Candidate")
        expect(column(page, "lexical", ".result")).to_have_count(3)
        expect(page.locator("#found li")).to_have_count(6)
        assert (page.locator("main img").count(), page.title()) == (0, "nextrank playground")

        command = column(page, "lexical", ".curl").text_content()
        answer = json.loads(output("sh", "-c", command, env={"KEY": "secret", "no_proxy": "*"}))
        assert "secret" not in command
        assert {result["id"] for result in answer["results"]} == {f"typed:{AWKWARD}", *ids[3:]}
        shown = column(page, "lexical", ".score").all_text_contents()
        assert shown == [f"{result['score']:.3f}" for result in answer["results"]]


def test_without_a_catalog_it_types_items_and_calls_other_models_only_on_request(visit):
    def with_prompt(query):
        values = as_scores(range(len(query.candidates))).values
        return Scores(values, explanation={"prompts": [AWKWARD]})

    paid = Stub(with_prompt)
    stubs = {"paid": paid, "broken": Stub(failing(RuntimeError()))}
    with serve(stubs, scenarios={"dear": {"backend": "paid"}}) as client:
        page = visit(client)
        expect(column(page, "lexical", ".title").first).to_contain_text("sleeping pad")
        for offer in ("#user-card", "#recommend-form"):  # there are no users, and no items
            expect(page.locator(offer)).to_be_hidden()
        for name in ("dear", "paid", "broken"):
            page.get_by_role("checkbox", name=name).check()
        expect(column(page, "dear", ".hint", "scenario")).to_contain_text("Press Rank")
        page.click("#rank")
        expect(column(page, "paid", ".prompt")).to_have_text(AWKWARD)
        expect(column(page, "dear", ".latency", "scenario")).to_contain_text("with explaining")
        expect(column(page, "broken", ".error")).to_contain_text("502")

        column(page, "lexical").get_by_role("button", name="Garden hose").click()
        expect(page.locator("#history span").last).to_contain_text("Garden hose")
        expect(column(page, "paid", ".hint")).to_contain_text("Press Rank")
        assert len(paid.queries) == 2


def test_a_hosted_backend_is_a_column_that_bills_only_on_request(visit, monkeypatch):
    with FakeVendor() as vendor:
        for name, value in vendor.env.items():
            monkeypatch.setenv(name, value)
        with serve(backends={"jev": {}}, enabled_backends=["lexical", "jev"]) as client:
            visit.page.set_viewport_size({"width": 360, "height": 740})
            page = visit(client)
            page.get_by_role("checkbox", name="jev").press("Space")
            paste(page, "candidates", json.dumps(CASE))
            expect(column(page, "lexical", ".result")).to_have_count(2)
            expect(column(page, "jev", ".hint")).to_contain_text("Press Rank")
            assert vendor.calls == []

            page.keyboard.press("Control+Enter")
            expect(column(page, "jev", ".title")).to_have_text(["Red tent pegs", "Printer ink"])
            expect(column(page, "jev", ".facts")).to_contain_text("tokens")
            assert len(vendor.calls) == 1
            assert page.evaluate("document.documentElement.scrollWidth") == 360
