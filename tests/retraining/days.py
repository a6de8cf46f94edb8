"""The made-up market's past, and its later days as a service meets them."""

from contextlib import contextmanager

import nextrank
from tests.support import market
from tests.support.server import serve

EVENTS, CASES = market.history(visits=1500)
PAST, LATER = EVENTS[:2400], EVENTS[2400:]
NOW = EVENTS[-1][2] + 600


@contextmanager
def service(bundle, state, **settings):
    with serve(bundle=bundle, state=state, enabled_backends=["fusion"], **settings) as client:
        yield client


def post(client, path, **body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def send(client, events):
    names = "user_id", "item_id", "time", "type"
    post(client, "/events", events=[dict(zip(names, event, strict=True)) for event in events])


def serve_pages(client, events):
    """Each purchase follows a home page with a pin, and a product page."""
    for bought, viewed in zip(events[::2], events[1::2], strict=True):
        asked = {"user_id": bought[0], "time": bought[2] - 5}
        post(client, "/recommend", top_n=40, rules={"pin": [{"id": "i5", "position": 1}]}, **asked)
        post(client, "/recommend", top_n=6, item_id=viewed[1], **asked | {"time": bought[2] - 4})
        send(client, [bought, viewed])


def retrain(bundle, state, **flags):
    """Return the run's record, and what it said."""
    said = []
    return nextrank.retrain(bundle=bundle, state=state, report=said.append, **flags), "\n".join(
        said
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
