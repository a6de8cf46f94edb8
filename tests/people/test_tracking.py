"""Segment's tracking API: its SDKs and RudderStack's, its keys, and pages in a browser."""

import gzip
import json
import os
import threading
import time
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from rudderstack.analytics.client import Client as Rudder
from segment.analytics import Client as Segment

from nextrank.data.events import read_events
from nextrank.data.summary import as_frame
from nextrank.errors import ConfigError
from tests.people.asking import codes, had
from tests.support.server import serve, wait_until

PUBLIC = {"auth": ("public", "")}
VIEW = {"type": "track", "event": "Product Viewed", "properties": {"product_id": "mug"}}
ORDER = {
    "order_id": "o1",
    "total": 99,
    "products": [
        {"product_id": "mug", "sku": "M-1", "price": 8, "quantity": 2},
        {"productId": 7, "price": "4.50"},
    ],
}


@pytest.fixture(scope="module")
def page_server(tmp_path_factory):
    """Yield the origin of a shop's pages, and the folder that it serves."""
    folder = tmp_path_factory.mktemp("pages")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", folder
        server.shutdown()


def tracking(folder, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEXTRANK_WRITE_KEYS", "secret")
        patch.setenv("NEXTRANK_TRACK_KEYS", "public,other")
        usual = {"state": str(folder), "enabled_backends": ["passthrough"], "api_keys": ["secret"]}
        with serve(**usual | settings) as client:
            yield client


@pytest.fixture(scope="module")
def client(tmp_path_factory, page_server):
    table = {"product rated": "like", "Product Clicked": ""}
    folder = tmp_path_factory.mktemp("state")
    yield from tracking(folder, cors_origins=[page_server[0]], segment_events=table)


def batch(client, *messages, **fields):
    response = client.post("/v1/batch", json={"batch": messages, **fields}, **PUBLIC)
    assert response.status_code == 200, response.text
    return response.json()


def lines(client, user_id):
    history = client.get(f"/users/{user_id}").json()["history"]
    return sorted((e["type"], e["id"], e.get("quantity"), e.get("value")) for e in history)


@pytest.mark.parametrize("sdk", [Segment, Rudder])
def test_a_real_sdk_needs_only_another_host(client, sdk):
    user, visitor, errors = f"user of {sdk.__module__}", f"visitor of {sdk.__module__}", []
    sender = sdk("public", host=str(client.base_url), on_error=lambda *error: errors.append(error))
    sender.page(anonymous_id=visitor, name="Home")
    sender.track(anonymous_id=visitor, event="Product Viewed", properties={"product_id": "pot"})
    sender.track(anonymous_id=visitor, event="Newsletter Opened")
    sender.alias(previous_id=visitor, user_id=user)
    sender.identify(user_id=user, traits={"plan": "gold", "address": {"country": "DE"}})
    sender.track(user_id=user, event="Order Completed", properties=ORDER)
    sender.flush()
    sender.track(user_id=user, event="Order Refunded", properties={"order_id": "o1"})
    sender.shutdown()
    assert errors == []
    bought = [("7", None, 4.5), ("mug", 2, 16)]
    whole = [(kind, *line) for kind in ("purchase", "return") for line in bought]
    assert lines(client, user) == [*whole, ("view", "pot", None, None)]
    assert client.get(f"/users/{user}").json()["attributes"] == {
        "plan": "gold",
        "address.country": "DE",
    }


def test_a_message_that_cannot_be_used_is_counted_and_skipped(client):
    who = {"userId": "careless"}
    odd = {"product_id": "odd", "price": 1e300, "quantity": "many"}
    answer = batch(
        client,
        VIEW | who,
        VIEW | who | {"event": "Product Rated"},
        VIEW | who | {"event": "Product Added", "properties": odd},
        VIEW | who | {"event": "Product Clicked"},
        VIEW | who | {"properties": "mug"},
        VIEW | who | {"timestamp": "yesterday"},
        VIEW | who | {"event": "Order Refunded", "properties": {"order_id": "none of theirs"}},
        VIEW | {"userId": None, "anonymousId": "undefined"},
        VIEW | {"userId": {"id": 1}},
        {"type": ["track"]},
        "text",
    )
    assert (answer["accepted"], answer["skipped"]) == (3, 8)
    assert codes(answer) == {
        **dict.fromkeys(
            ["bad_amount", "unmapped_event", "no_product", "bad_time", "unknown_order"], 1
        ),
        **dict.fromkeys(["no_user", "not_a_message"], 2),
    }
    assert [line[:2] for line in lines(client, "careless")] == [
        ("cart", "odd"),
        ("like", "mug"),
        ("view", "mug"),
    ]


def test_two_sizes_of_a_product_add_up_and_a_doubled_entry_does_not(client):
    small, large = ({"product_id": "shirt", "sku": size, "price": 20} for size in "SL")
    properties = {"order_id": "o2", "products": [small, large, large]}
    batch(client, VIEW | {"userId": "sizes", "event": "Order Completed", "properties": properties})
    assert lines(client, "sizes") == [("purchase", "shirt", None, 40)]


@pytest.mark.parametrize("way", ["one by one", "in one batch", "in a file"])
def test_a_refund_without_products_returns_what_is_left_of_its_order_once(client, tmp_path, way):
    one_mug = {"order_id": "o1", "products": [{"product_id": "mug", "price": 8, "quantity": 1}]}
    steps = [
        ("Order Completed", ORDER),
        ("Order Refunded", one_mug),
        ("Order Cancelled", {"order_id": "o1"}),
        ("Order Refunded", {"order_id": "o1"}),
    ]
    sent = [
        {"type": "track", "userId": way, "event": name, "properties": properties}
        | {"timestamp": f"2024-05-0{day}T10:00:00Z"}
        for day, (name, properties) in enumerate(steps, 1)
    ]
    if way == "in a file":
        (file := tmp_path / "export.jsonl").write_text("\n".join(map(json.dumps, sent * 2)))
        frame = as_frame(read_events(file), with_details=True)
        found = frame.select("type", "item_id", "quantity", "value").sort("type", "item_id").rows()
    else:
        for messages in [sent * 2] if way == "in one batch" else [[each] for each in sent * 2]:
            assert batch(client, *messages)["skipped"] == 0
        found = lines(client, way)
    bought = [("purchase", "7", None, 4.5), ("purchase", "mug", 2, 16)]
    assert found == [*bought, ("return", "7", None, 4.5), *[("return", "mug", 1, 8)] * 2]


def test_a_refunds_stored_lines_count_towards_the_limit_of_a_batch(tmp_path):
    def order(name, number, **properties):
        return VIEW | {
            "userId": "u",
            "event": name,
            "properties": properties | {"order_id": number},
        }

    for client in tracking(tmp_path, max_batch=3):
        for number in "12":
            batch(client, order("Order Completed", number, **ORDER))
        refunds = [order("Order Refunded", number) for number in "12"]
        assert client.post("/v1/batch", json={"batch": refunds}).json()["code"] == "batch_too_large"
        assert [batch(client, each)["accepted"] for each in refunds] == [2, 2]


def test_a_message_id_counts_once(client):
    message = VIEW | {"userId": "retrying", "messageId": "m1"}
    assert batch(client, message, message)["accepted"] == 1
    again = batch(
        client, message, message | {"timestamp": 5}, message | {"properties": {"id": "pot"}}
    )
    assert (again["accepted"], again["duplicates"], had(client, "retrying")) == (0, 3, ["mug"])


def test_a_wrong_clock_is_corrected_but_a_servers_old_event_is_kept(client):
    def at(seconds):
        return datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()

    fast = VIEW | {"userId": "fast", "timestamp": at(7190), "sentAt": at(7200)}
    slow = VIEW | {"userId": "slow", "originalTimestamp": at(-7210)}
    batch(client, fast, slow, VIEW | {"userId": "old", "timestamp": at(-9e6)}, sentAt=at(-7200))
    times = [
        client.get(f"/users/{name}").json()["history"][0]["time"]
        for name in ("fast", "slow", "old")
    ]
    assert [each - time.time() for each in times] == pytest.approx([-10, -10, -9e6], abs=50)


def test_a_public_key_opens_the_tracking_routes_alone(client):
    url, message = str(client.base_url), VIEW | {"userId": "keys"}
    with httpx.Client(base_url=url, trust_env=False) as anyone:
        for method, path in [
            *(
                ("GET", path)
                for path in ("/users/keys", "/users", "/items", "/catalog", "/metrics", "/backends")
            ),
            *(("POST", path) for path in ("/events", "/users", "/items", "/rerank", "/recommend")),
            *[("DELETE", "/users/keys"), ("DELETE", "/items/mug"), ("PATCH", "/catalog")],
        ]:
            for sent in (PUBLIC, {"headers": {"Authorization": "Bearer public"}}):
                assert anyone.request(method, path, **sent).status_code == 403, path
        assert anyone.post("/v1/track", json=message).status_code == 401
        assert anyone.post("/v1/track", json=message | {"writeKey": "wrong"}).status_code == 401
        assert (
            anyone.post("/v1/track", json=message | {"writeKey": "public"}).json()["accepted"] == 1
        )
        assert anyone.get("/v1/track", **PUBLIC).status_code == 405
        assert anyone.post("/v1/batch", content="{", **PUBLIC).status_code == 400
        elsewhere = {"Origin": "https://elsewhere.example"}
        assert (
            anyone.post("/v1/track", json=message, headers=elsewhere, **PUBLIC).status_code == 403
        )
    assert had(client, "keys") == ["mug"]


def test_a_public_key_is_no_other_key(tmp_path):
    with pytest.raises(ConfigError, match="public"):
        next(tracking(tmp_path, api_keys=["public"]))


def test_a_public_key_has_a_rate_limit(tmp_path):
    for client in tracking(tmp_path, track_rate=0.01):
        body = {"batch": [VIEW | {"userId": "u"}]}
        first, second = (client.post("/v1/batch", json=body, **PUBLIC) for _ in range(2))
        assert (first.status_code, second.status_code) == (200, 429)
        assert 60 < int(second.headers["retry-after"]) < 200
        assert client.post("/v1/batch", json=body, auth=("other", "")).is_success
        assert all(client.post("/v1/batch", json=body).is_success for _ in range(3))


def test_a_gzipped_body_is_read_up_to_the_usual_limit(client):
    def post(path, content):
        return client.post(path, content=content, headers={"Content-Encoding": "gzip"})

    def packed(padding=0, **body):
        return gzip.compress(json.dumps(body).encode() + b" " * padding)

    assert post("/events", packed(events=[{"user_id": "zipped", "item_id": "a"}])).is_success
    assert post("/rerank", packed(8 * 2**20 - 99, user_id="zipped", candidates=["a"])).is_success
    assert post("/rerank", packed(8 * 2**20, user_id="zipped", candidates=["a"])).status_code == 413
    assert post("/events", packed(events=[])[:-6]).status_code == 400


SCRIPTS = {
    "@segment/analytics-next/dist/umd": """
        const analytics = AnalyticsNext.AnalyticsBrowser.load(
          {writeKey: "public", cdnURL: url},
          {integrations: {"Segment.io": {apiHost: url.slice(7) + "/v1", protocol: "http"}}});""",
    "@rudderstack/analytics-js/dist/npm/modern/bundled/umd": """
        const analytics = new rudderanalytics.RudderAnalytics();
        analytics.load("public", url, {configUrl: url});""",
}


@pytest.mark.parametrize("package", SCRIPTS)
def test_a_page_on_another_origin_can_track(client, browser, page_server, package):
    if not (source := Path(os.environ.get("NODE_PATH", "node_modules"), package)).is_dir():
        pytest.skip("the browser SDKs are not in NODE_PATH; .ci/run installs them")
    (origin, folder), user = page_server, package.split("/")[0][1:]
    (folder / user).symlink_to(source)
    (folder / f"{user}.html").write_text(f'<script src="{user}/index.js"></script>')
    page = browser.new_page()
    page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
    page.goto(f"{origin}/{user}.html")
    calls = """
        await analytics.track("Product Viewed", {product_id: "pot"});
        await analytics.identify(user, {country: "DE"});
        await analytics.track("Order Completed", order);"""
    script = f"async ([url, user, order]) => {{{SCRIPTS[package]}{calls}}}"
    page.evaluate(script, [str(client.base_url).rstrip("/"), user, ORDER])

    def has_arrived():
        page.wait_for_timeout(20)
        return len(had(client, user)) == 3 and "attributes" in client.get(f"/users/{user}").json()

    wait_until(has_arrived, "the page's events", 30)
    assert lines(client, user)[1:] == [("purchase", "mug", 2, 16), ("view", "pot", None, None)]
    reads = "url => fetch(url).then(() => 'read', () => 'blocked')"
    assert page.evaluate(reads, str(client.base_url.join("/healthz"))) == "blocked"
    page.close()
