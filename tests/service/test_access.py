"""Keys, request ids, logs and metric labels."""

import errno
import json
import logging

import pytest

from nextrank.api.access import Access
from nextrank.cli.serve import check_exposure
from nextrank.errors import ConfigError
from nextrank.http.exchange import Exchange
from nextrank.settings import Settings
from nextrank.telemetry.logs import JsonFormatter
from tests.service.stubs import BODY, Stub, failing, metric, post, refusal, rerank, samples
from tests.support.server import client_for, serve, wait_until

KEYS = ["first-key", "second-key"]


class Buggy(Stub):
    def usable(self, items):
        raise KeyError(items[0].id)


@pytest.fixture(scope="module")
def client():
    stubs = {
        "abc": Stub(),
        "crashing": Stub(failing(ValueError("private-title"))),
        "buggy": Buggy(),
        "reader": Stub(traits={"needs": "text"}),
    }
    with serve(stubs, api_keys=KEYS) as client:
        yield client


@pytest.fixture(scope="module")
def stranger(client):
    with client_for(client.base_url.port) as stranger:
        yield stranger


@pytest.mark.parametrize("header", ["Bearer first-key", "Bearer second-key", "bearer  first-key"])
def test_every_key_is_accepted(stranger, header):
    assert stranger.post("/rerank", json=BODY, headers={"Authorization": header}).is_success


@pytest.mark.parametrize(
    "header", [b"", b"Bearer", b"Bearer first", b"first-key", b"Basic first-key", b"Bearer \xff"]
)
def test_anything_else_is_refused(stranger, header):
    response = stranger.post("/rerank", json=BODY, headers={"Authorization": header})
    assert refusal(response) == (401, "unauthorized")
    assert response.headers["www-authenticate"] == "Bearer"


def test_only_probes_and_static_pages_need_no_key(stranger):
    for path in ["/healthz", "/readyz", "/", "/static/playground/app.js", "/docs", "/openapi.json"]:
        assert stranger.get(path).status_code == 200, path
    for path in ["/backends", "/items", "/metrics", "/rerank", "/elsewhere"]:
        assert stranger.get(path).status_code == 401, path
    assert stranger.get("/static/%2e%2e/backends").status_code == 404
    assert stranger.get("/").headers["content-type"].startswith("text/html")


def test_probes_answer_head_too(stranger):
    assert [stranger.head(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_log_that_cannot_be_written_drops_no_connection(client, monkeypatch, caplog):
    class FullDisk:
        def write(self, line):
            raise OSError(errno.ENOSPC, "No space left on device")

    def connection():
        return post(client).extensions["network_stream"]

    caplog.set_level(logging.INFO, "nextrank")
    monkeypatch.setattr("sys.stderr", FullDisk())
    assert connection() is connection() is connection()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_listening_beyond_loopback_needs_keys_or_the_opt_out(host):
    with pytest.raises(ConfigError, match=r"NEXTRANK_API_KEYS.*--allow-no-auth"):
        check_exposure(Settings(host=host), [])
    check_exposure(Settings(host=host), KEYS)
    check_exposure(Settings(host=host, allow_no_auth=True), [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "::1"])
def test_loopback_needs_neither(host):
    assert check_exposure(Settings(host=host), []) is None


def test_a_plain_request_id_is_kept_and_any_other_is_replaced(client):
    def answered(sent):
        return client.get("/healthz", headers={"X-Request-ID": sent}).headers["x-request-id"]

    assert answered("trace-1.2:3") == "trace-1.2:3"
    made_up = {answered(sent) for sent in [b"", b'a "b"', b"x" * 200, b"\xff"]}
    assert [len(each) for each in made_up] == [32] * 4


def test_logs_are_json_with_the_request_id_and_nothing_private(client, capsys):
    logger, handler, lines = logging.getLogger("nextrank"), logging.StreamHandler(), []
    handler.setFormatter(JsonFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)

    def logged(count):
        lines.extend(map(json.loads, capsys.readouterr().err.splitlines()))
        return len(lines) >= count

    try:
        private = {"history": ["private-id"], "user_id": "private-user"}
        responses = [
            post(client, **private),
            post(client, **private, backend="crashing"),
            post(client, **private, backend="buggy"),
            post(client, **private, backend="private-name"),
            client.get("/items?q=private-search"),
            client.get("/private-path"),
        ]
        wait_until(lambda: logged(8))
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
    requests = {line["request_id"]: line["status"] for line in lines if "status" in line}
    assert requests == {each.headers["x-request-id"]: each.status_code for each in responses}
    assert list(requests.values()) == [200, 502, 500, 422, 200, 404]
    crashes = [(line["exception"], line["request_id"]) for line in lines if "exception" in line]
    assert crashes == [("ValueError", list(requests)[1]), ("KeyError", list(requests)[2])]
    assert refusal(responses[2]) == (500, "internal_error")
    assert not any(secret in json.dumps(lines) for secret in ["private-", *KEYS])


def test_metrics_count_by_backend_and_size_with_bounded_labels(client):
    history = [{"title": "Tent"}, "unknown"]
    for k in (50, 51, 2000):
        rerank(client, backend="reader", history=history, candidates=list(range(k)))
    post(client, backend="invented")
    for name in (
        "requests_total",
        "request_duration_seconds_count",
        "queue_duration_seconds_count",
    ):
        counted = {each.labels["k"]: each.value for each in samples(client, name, backend="reader")}
        assert counted == {"50": 1, "100": 1, "+Inf": 1}
    assert metric(client, "unknown_items_total", backend="reader", role="candidate") == 2101
    assert metric(client, "unknown_items_total", backend="reader", role="history") == 3
    assert metric(client, "items_total", backend="reader", role="history") == 6
    assert metric(client, "model_info", backend="reader", model="stub-1") == 1
    assert "invented" not in client.get("/metrics").text


def test_cache_hits_are_counted(client):
    for _ in range(2):
        rerank(client, backend="lexical", history=[{"title": "Mug"}], candidates=[{"title": "Cup"}])
    assert metric(client, "cache_lookups_total", result="miss") == 2
    assert metric(client, "cache_lookups_total", result="hit") == 2


@pytest.mark.parametrize(
    ("keys", "write_keys", "sent", "to_rank", "to_write"),
    [
        ([], [], "", None, None),
        (["r"], [], "r", None, 403),
        (["r"], ["w"], "r", None, 403),
        (["r"], ["w"], "w", None, None),
        (["r"], ["w"], "other", 401, 401),
        ([], ["w"], "", None, 401),
        ([], ["w"], "w", None, None),
    ],
)
def test_a_ranking_key_opens_no_users_data(keys, write_keys, sent, to_rank, to_write):
    def statuses(*requests):
        headers = {b"authorization": f"Bearer {sent}".encode()}
        calls = [
            Exchange(0, method=method, path=path, headers=headers) for method, path in requests
        ]
        return {getattr(Access(keys, write_keys).check(call), "status", None) for call in calls}

    assert statuses(("POST", "/rerank"), ("POST", "/recommend"), ("GET", "/items")) == {to_rank}
    writes = [("POST", "/events"), ("POST", "/items"), ("DELETE", "/items/a")]
    assert statuses(*writes, ("GET", "/users/u"), ("GET", "/cases/random")) == {to_write}
