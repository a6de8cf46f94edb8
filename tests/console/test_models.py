"""Retrains and rollback in the console, on a real process that has to reload."""

from playwright.sync_api import expect

from nextrank.bundle import Bundle
from nextrank.bundle.manifest import EvaluationRecord, Verdict
from nextrank.bundle.swapping import previous_of
from nextrank.training.gate.verdict import NEW, OLD
from nextrank.training.retraining.records import recording
from tests.console.visiting import MARKUP, PHONE, assert_fits_and_is_text, tab_to
from tests.service.bundles import write_bundle
from tests.support.server import serve_process

FIGURES = EvaluationRecord(
    kind="cart",
    judged_on="later events",
    cases=1500,
    ndcg_at_10={NEW: 0.31, OLD: 0.3, "popularity": 0.1, "trending": 0.2},
    lead=(0.01, -0.002, 0.022),
)


def test_it_explains_each_retrain_and_rolls_back(visit, tmp_path):
    bundle = write_bundle(tmp_path / "shop", {"mug": "Blue mug", "pan": "Iron pan"})
    new = Bundle(bundle).version
    old = Bundle(write_bundle(previous_of(bundle), {"mug": "Blue mug"})).version
    with recording(bundle) as run:
        run.outcome, run.bundle, run.gate = "passed", new, Verdict(evaluations=[FIGURES])
    with recording(bundle) as run:
        run.outcome, run.gate = (
            "refused",
            Verdict(outcome="refused", reasons=[f"{MARKUP} is lost."]),
        )

    with serve_process("--bundle", bundle, "--backends", "lexical") as service:
        visit.page.set_viewport_size(PHONE)
        page = visit(service.client, "/console")
        expect(page.locator("#problems")).to_contain_text("refused")
        tab_to(page, page.get_by_role("link", name="See Models")).press("Enter")
        refused, passed = page.locator(".retrain").first, page.locator(".retrain").last
        expect(refused).to_contain_text(f"Nothing changed.{MARKUP} is lost.")
        expect(passed.locator(".badge")).to_have_text(["Passed", "In use"])
        tab_to(page, passed.locator("summary")).press("Enter")
        figures = ["1,500", "0.310", "0.300", "+0.010\u22120.002 to +0.022", "0.200trending"]
        expect(passed.get_by_role("cell")).to_have_text(figures)
        assert_fits_and_is_text(page)

        tab_to(page, page.get_by_role("button", name="Roll back…")).press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text(f"get the model {old}")
        page.keyboard.press("Enter")  # the focus starts on Cancel
        expect(page.get_by_role("dialog")).to_have_count(0)
        assert Bundle(bundle).version == new
        for key in ("Enter", "Shift+Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("status")).to_contain_text(
            f"has followed, and now ranks with {old}"
        )
        assert service.client.get("/backends").json()["bundle"]["version"] == old
        expect(passed.locator(".badge")).to_have_text(["Passed"])

        post = service.client.post("/rollback", json={"bundle": old})
        assert post.json() == {"bundle": new}
        page.get_by_role("button", name="Roll back…").click()
        page.get_by_role("button", name="Roll back", exact=True).click()
        expect(page.get_by_role("status")).to_contain_text("Nothing changed, because the model")
        assert Bundle(bundle).version == new
