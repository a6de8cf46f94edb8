"""A small shop's service, its made-up traffic, and what a person does in its console."""

import os
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from tests.playground.actions import enter_key
from tests.support.server import serve, wait_until

# The service strips common tags from titles, but not this one.
MARKUP = """<svg onload="document.title='run'"> a/b?#%"""
PHONE = {"width": 360, "height": 740}
KEYS = {"NEXTRANK_WRITE_KEYS": "writer", "NEXTRANK_TRACK_KEYS": "public"}
TITLES = {"mug": "Blue mug", "pot": MARKUP, "pan": "Iron pan", "jug": "Glass jug"}


@contextmanager
def shop(state, **settings):
    """Yields a client with the write key. The service's other keys are `ranker` and `public`."""
    with ExitStack() as stack:
        # The sums would otherwise trail each event by two seconds.
        stack.enter_context(patch("nextrank.live.summing.ROUND_S", 0.2))
        with patch.dict(os.environ, KEYS):
            client = stack.enter_context(serve(api_keys=["ranker"], state=str(state), **settings))
        client.headers["Authorization"] = "Bearer writer"
        post(client, "/items", items=[{"id": key, "title": TITLES[key]} for key in TITLES])
        yield client


def post(client, path, **body):
    response = client.post(path, json=body)
    assert response.is_success, response.text
    return response.json()


def days_ago(days):
    """Return the start of that day in UTC, which is never in the future."""
    return (time.time() // 86_400 - days) * 86_400


def rank(client, user, when, items=("mug", "pot"), **more):
    answer = post(client, "/rerank", user_id=user, time=when, candidates=list(items), **more)
    return {"user_id": user, "time": when, "ranking_id": answer["ranking_id"]}, answer


def wait_for_sums(client, events):
    period = {"from": time.strftime("%F", time.gmtime(days_ago(30)))}
    period["until"] = time.strftime("%F", time.gmtime())
    wait_until(lambda: client.get("/stats", params=period).json()["shop"]["events"] == events)


def console(visit, client, section="", key="writer"):
    page = visit(client, f"/console#{section}")
    page.get_by_text("This service needs an API key").wait_for()
    enter_key(page, key)
    return page


def tab_to(page, target):
    """Press Tab until `target` has the focus."""
    target.wait_for()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return page.keyboard
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {target}")


def assert_fits_and_is_text(page):
    """Check that nothing scrolls sideways, with every fold open, and that no markup came alive."""
    page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")
    too_wide = page.evaluate(
        """[...document.querySelectorAll("html, .card, .long")]
            .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.innerText)"""
    )
    assert too_wide == []
    assert page.locator("svg").count() == 0
    assert page.title() == "nextrank console"
