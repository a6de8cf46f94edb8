"""The offline and the online report in Chromium, on a phone and by keyboard."""

import random
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from nextrank_bench.cli import app
from nextrank_bench.report.document import Section, Table, Value
from nextrank_bench.report.page import write_page
from tests.bench.scripted import replay, write_cases, write_export
from tests.support.server import serve
from tests.support.vendors import FakeVendor, error

WIDTH = 360
BACKEND = "<i>lex</i><img src=x>"
SCENARIO = "<u>home</u><script>alert(1)</script>"
LONG_NAME = "fusion_with_a_very_long_name_that_has_no_place_to_break"
# Lists each element whose text reaches past the screen's edge, or past its scrolling table's.
CUT_OFF = """elements => elements.filter(element => {
    const range = document.createRange();
    range.selectNodeContents(element);
    const text = range.getBoundingClientRect();
    const frame = element.closest(".scroll, section").getBoundingClientRect();
    return text.left < frame.left - 1 || text.right > Math.min(frame.right + 1, innerWidth);
}).map(element => element.innerText)"""


def bench(*words):
    CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def titled_cases():
    """Only the target shares words with the history, and most candidates were seen before."""
    rng = random.Random(0)
    others = [{"id": f"i{n}", "title": f"thing{n}"} for n in range(11)]
    for user in range(24):
        target = {"id": f"t{user}", "title": f"red tent{user}"}
        retrieved = [*others]
        retrieved.insert(rng.randrange(2, 8) if user else 0, target)
        history = [*({"id": item["id"], "title": "old"} for item in others)]
        history.append({"id": "h", "title": target["title"]})
        yield {"user_id": user, "history": history, "target": target, "retrieved": retrieved}


@contextmanager
def service_with_a_hosted_backend():
    backends = {"jev": {}, BACKEND: {"type": "lexical"}}
    scenarios = {SCENARIO: {"rules": {"exclude_seen": True}}}
    with FakeVendor() as vendor, pytest.MonkeyPatch.context() as patch:
        for name, value in vendor.env.items():
            patch.setenv(name, value)
        vendor.then(*[error(400)] * 8)
        with serve(backends=backends, enabled_backends=[*backends], scenarios=scenarios) as client:
            yield str(client.base_url)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    file = write_cases(folder / "shop/mine.jsonl", titled_cases())
    with service_with_a_hosted_backend() as url:
        replay(url, file, folder / "run", ["jev", BACKEND], k=[8, 10, 12], scenarios=[SCENARIO])
    bench("report", folder / "run", "--out", folder / "offline", "--budget-ms", 60_000)
    export = write_export(folder / "export", (LONG_NAME, BACKEND), SCENARIO)
    bench("online", export, "--out", folder / "online")
    return folder


@pytest.fixture
def visit(browser):
    """Return a function that opens a report, which must raise no error and fetch nothing."""
    page, surprises = browser.new_page(viewport={"width": WIDTH, "height": 740}), []
    page.on("pageerror", lambda crash: surprises.append(crash))
    page.on("request", lambda sent: sent.is_navigation_request() or surprises.append(sent.url))

    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert surprises == []


def unfold(page):
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")


@pytest.mark.parametrize("kind", ["offline", "online"])
def test_lifts_and_intervals_fit_a_phone_and_names_stay_text(visit, reports, kind):
    page = visit(reports / kind)
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") == WIDTH
    for figures in (page.locator("td", has_text="["), page.locator(".span > span", has_text="[")):
        assert figures.count() > 1
        assert figures.evaluate_all(CUT_OFF) == []
    assert page.locator(".verdict:visible b").first.bounding_box()["y"] < 500
    text = page.locator("main").inner_text()
    assert BACKEND in text
    assert SCENARIO in text
    assert page.locator("img, u, i:not(.track i)").count() == 0
    assert "alert" not in "".join(page.locator("script").all_text_contents())


def test_each_of_three_lifts_stays_beside_its_figure(visit, tmp_path):
    columns = ["Arm", "Users", "Clicks", "Lift", "Orders", "Lift", "Revenue per user", "Lift"]
    goal = [Value("1,234.567", "12,345,678 in all"), Value("+123.4%", "[-100.0%, +1234.5%]")]
    table = Table("Goals", columns, [[Value(LONG_NAME), Value("1,000,000"), *goal * 3]])
    write_page(tmp_path, "Report", [Section("home", [table])], {}, {})
    cells = visit(tmp_path).locator("td")
    assert cells.evaluate_all(CUT_OFF) == []
    tops = [cell.bounding_box()["y"] for cell in cells.all()]
    assert tops[2::2] == tops[3::2]
    labels = cells.evaluate_all("all => all.map(td => getComputedStyle(td, '::before').content)")
    assert labels[1:] == [f'"{name}"' for name in columns[1:]]


def test_the_budget_changes_by_keyboard_and_cautions_stand_in_the_decision(visit, reports):
    page = visit(reports / "offline")
    decision = page.locator(".verdict:visible")
    assert f"Deploy {BACKEND}: it beats the retriever." in decision.inner_text()
    cautions = " ".join(decision.locator(".warning").all_inner_texts())
    assert "jev failed " in cautions
    assert "Only 10% of the top picks" in cautions
    assert page.locator("svg:visible text").first.bounding_box()["height"] >= 11
    assert (page.locator(".good:visible").count(), page.locator(".late:visible").count()) == (1, 0)
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("0.01")
    assert "Keep your retriever: no backend is fast enough." in decision.inner_text()
    assert (page.locator(".good:visible").count(), page.locator(".late:visible").count()) == (0, 4)
    page.fill("#budget", "")
    assert page.get_by_text("Enter a number above zero").is_visible()


def test_a_wide_table_unfolds_and_scrolls_by_keyboard(visit, tmp_path):
    columns = ["Method", *(f"K={k}" for k in range(12))]
    table = Table("Wide", columns, [[Value("fusion"), *[Value("0.123")] * 12]], folded=True)
    write_page(tmp_path, "Report", [Section("shop", [table])], {}, {})
    page = visit(tmp_path)
    for key in ("Tab", "Enter", "Tab", "Enter", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.get_by_role("region", name="Wide")).not_to_have_js_property("scrollLeft", 0)
    assert page.locator("td").first.evaluate(f"td => ({CUT_OFF})([td])") == []
    assert page.evaluate("document.documentElement.scrollWidth") == WIDTH


def test_the_keyboard_reaches_each_table_of_the_online_report(visit, reports):
    page = visit(reports / "online")
    unfold(page)
    tables, reached = page.locator(".scroll").count(), 0
    for _ in range(page.locator("a, summary, .scroll").count()):
        page.keyboard.press("Tab")
        reached += page.locator(".scroll:focus-visible").count()
    assert reached == tables > 0
