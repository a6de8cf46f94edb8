"""Whatever is sent, the answer is a ranking or a problem document that names the cause."""

import json
import zlib

import pytest

from tests.service.stubs import BODY, Stub, post, refusal, rerank
from tests.support.answers import ids
from tests.support.server import serve

MAX_BODY = 100_000


@pytest.fixture(scope="module")
def client():
    stubs = {"abc": Stub(), "small": Stub(traits={"max_candidates": 2}, fallback="abc")}
    with serve(stubs, max_candidates=10, max_history=20, max_body_bytes=MAX_BODY) as client:
        yield client


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"topn": 1}, "Unknown field `topn`. Did you mean `top_n`?"),
        ({"candidates": ["a", True]}, "`candidates[1]` must be an id"),
        ({"candidates": [1.5]}, "`candidates[0]` must be an id"),
        ({"candidates": [17.0]}, "`candidates[0]` must be an id"),
        ({"history": [None]}, "`history[0]` must be an id"),
        ({"history": [["a"]]}, "`history[0]` must be an id"),
        ({"candidates": [{}]}, "`candidates[0]` needs an `id`"),
        ({"candidates": [{"title": " "}]}, "`candidates[0]` needs an `id`"),
        ({"candidates": [{"id": False}]}, "`candidates[0].id` must be a string or a whole number"),
        ({"candidates": [{"title": 1984}]}, "`candidates[0].title` must be a string"),
        ({"candidates": [{"id": 1, "categories": [1]}]}, "`candidates[0].categories` must be a"),
        ({"history": [{"id": 1, "time": []}]}, "`history[0].time` must be a number or a string"),
        ({"history": "h1"}, "`history`"),
        ({"history": None}, "`history`"),
        ({"top_n": 0}, "`top_n`"),
        ({"top_n": True}, "`top_n`"),
        ({"user_id": 1.5}, "`user_id` must be a string or a whole number"),
        ({"deadline_ms": 0}, "`deadline_ms`"),
        ({"deadline_ms": float("nan")}, "`deadline_ms`"),
        ({"deadline_ms": float("inf")}, "`deadline_ms`"),
        ({"deadline_ms": 10**400}, "`deadline_ms`"),
        ({"fallback": "no"}, "`fallback`"),
        ({"order": "random"}, "'canonical' or 'given'"),
        ({"candidates": ["\ud800"]}, "Invalid JSON"),
        ({"\udc00": 1}, "Invalid JSON"),
        ({str(number): 0 for number in range(2000)}, "2002 fields"),
    ],
)
def test_a_bad_field_is_named(client, fields, named):
    response = client.post("/rerank", content=json.dumps(BODY | fields))
    assert refusal(response) == (422, "bad_request")
    assert named in response.json()["detail"]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "Invalid JSON"),
        (b"{'history': []}", "Invalid JSON"),
        (b'{"history": [], "candidates": ["\xff"]}', "Invalid JSON"),
        (json.dumps(BODY).encode("utf-16"), "Invalid JSON"),
        (b'{"history": [], "candidates": [%s]}' % (b"9" * 5000), "Invalid JSON"),
        (b'{"history": ' + b"[" * 40_000 + b"]" * 40_000 + b"}", "Invalid JSON"),
        (zlib.compress(json.dumps(BODY).encode()), "Send UTF-8, plain or gzipped."),
        (b"[]", "must be a JSON object"),
        (b"{}", "`history` is required. `candidates` is required."),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_body_is_refused(client, body, named):
    response = client.post("/rerank", content=body)
    assert refusal(response) == (422, "bad_request")
    assert named in response.json()["detail"]


def test_a_body_saved_with_a_byte_order_mark_and_sent_without_a_type_is_read(client):
    response = client.post("/rerank", content=json.dumps(BODY).encode("utf-8-sig"))
    assert ids(response.json()) == ["c", "a", "b"]


def test_braces_in_ids_are_not_taken_for_objects(client):
    assert ids(rerank(client, candidates=["{a}", 1])) == ["{a}", "1"]


def test_an_unknown_backend_gets_the_known_ones(client):
    response = post(client, backend="http://example.invalid/model")
    assert refusal(response) == (422, "unknown_backend")
    assert "abc, small, passthrough, lexical" in response.json()["detail"]


@pytest.mark.parametrize(
    ("field", "limit", "code"),
    [("candidates", 10, "too_many_candidates"), ("history", 20, "history_too_long")],
)
def test_list_limits_are_exact(client, field, limit, code):
    rerank(client, **{field: list(range(limit))})
    response = post(client, **{field: list(range(limit + 1))})
    assert refusal(response) == (422, code)
    assert f"limit of {limit} " in response.json()["detail"]


def test_a_backends_own_limit_points_to_shortlist_and_never_falls_back(client):
    response = post(client, backend="small")
    assert refusal(response) == (422, "too_many_candidates")
    assert "`shortlist`" in response.json()["detail"]


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_limit_is_exact(client, chunked):
    def send(size):
        body = json.dumps(BODY).encode().ljust(size)
        chunks = (body[at : at + 4096] for at in range(0, size, 4096))
        return client.post("/rerank", content=chunks if chunked else body)

    assert refusal(send(MAX_BODY + 1)) == (413, "body_too_large")
    assert refusal(send(MAX_BODY * 20)) == (413, "body_too_large")
    assert send(MAX_BODY).status_code == 200


def test_a_final_slash_needs_no_redirect_that_a_proxy_would_break(client):
    assert ids(client.post("/rerank/", json=BODY).json()) == ["c", "a", "b"]
    assert client.get("/backends/").json() == client.get("/backends").json()
    assert client.get("/docs/").headers["location"] == "../docs"
    assert client.get("/openapi.json").json()["servers"] == [{"url": "."}]


def test_other_paths_and_methods_get_problem_documents(client):
    assert refusal(client.get("/nowhere")) == (404, "not_found")
    assert refusal(client.get("/rerank")) == (405, "method_not_allowed")
    assert client.get("/rerank").headers["allow"] == "POST"
