"""HTTP as it comes over a socket: its limits, its timeouts and its odd corners."""

import http.client
import json
import random
import socket
from contextlib import ExitStack

import pytest

from nextrank.http.bodies import LARGE_BODY, count_values
from tests.service.stubs import BODY, Gated, Stub, metric, pending, post, refusal
from tests.support.server import PATIENCE_S, serve, wait_until

KIB = 2**10
RERANK = json.dumps(BODY).encode()


@pytest.fixture(scope="module")
def client():
    limits = {"max_held_bytes": 1024 * KIB, "max_body_bytes": 600 * KIB, "max_body_values": 10_000}
    with serve({"stub": Stub()}, max_header_bytes=4 * KIB, **limits) as client:
        yield client


def connect(client):
    return socket.create_connection(("127.0.0.1", client.base_url.port), PATIENCE_S)


def head(size, path=b"/rerank", more=b""):
    return b"POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n%s\r\n" % (path, size, more)


def reply_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read()).get("code")


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(64 * KIB), b""))


def refused(client, limit):
    return metric(client, "limit_refusals_total", limit=limit)


@pytest.mark.parametrize(
    "start",
    [
        b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 5 * KIB + b"\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 900 * KIB,
        b"GET /" + b"x" * 900 * KIB,
        b"GET /healthz HTTP/1.1\r\n" + b"a: b\r\n" * 5 * KIB,
        b"GET /healthz HTTP/1.1\r\n" + b"".join(b"%d:\r\n" % number for number in range(300)),
        b"POST /rerank HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: " + b"x" * 900 * KIB,
    ],
    ids=["whole", "endless", "address", "repeated", "many", "trailer"],
)
def test_long_headers_are_refused_before_they_end(client, start):
    before = refused(client, "headers")
    with connect(client) as connection:
        connection.sendall(start)
        assert reply_on(connection) == (431, "headers_too_large")
        assert connection.recv(1) == b""
    assert refused(client, "headers") == before + 1


def test_headers_under_the_limit_pass_again_and_again(client):
    for _ in range(3):
        assert client.get("/healthz", headers={"Cookie": "x" * 3 * KIB}).status_code == 200


@pytest.mark.parametrize("sent", [b"hello\r\n\r\n", b"CONNECT test:80 HTTP/1.1\r\n\r\n"])
def test_what_is_not_a_request_gets_a_400(client, sent):
    with connect(client) as connection:
        connection.sendall(sent)
        assert reply_on(connection) == (400, "bad_request")
        assert connection.recv(1) == b""


def test_callers_who_go_quiet_are_cut_off():
    timeouts = {"header_timeout_s": 0.2, "body_timeout_s": 0.3}
    with serve({"stub": Stub()}, **timeouts) as client, ExitStack() as stack:
        silent, in_headers, in_body = (stack.enter_context(connect(client)) for _ in range(3))
        in_headers.sendall(b"POST /rerank HT")
        in_body.sendall(head(100) + b"{")
        assert read_all(silent) == b""
        assert reply_on(in_headers) == reply_on(in_body) == (408, "timeout")
        assert read_all(in_headers) == read_all(in_body) == b""
        assert refused(client, "header_timeout") >= 2
        assert refused(client, "body_timeout") >= 1


def test_a_caller_who_reads_no_replies_is_cut_off():
    body = json.dumps(BODY | {"candidates": [f"{n:0>200}" for n in range(2000)]}).encode()
    with serve({"stub": Stub()}, body_timeout_s=0.5) as client, connect(client) as deaf:
        with pytest.raises(ConnectionError):  # noqa: PT012
            for _ in range(1000):
                deaf.sendall(head(len(body)) + body)
        assert refused(client, "body_timeout") == 1
        wait_until(lambda: metric(client, "held_bytes") == 0)


def test_a_new_caller_takes_the_place_of_the_longest_silent_one():
    limits = {"max_connections": 4, "header_timeout_s": 600}
    with serve({"stub": Stub()}, **limits) as client, ExitStack() as stack:
        silent = [stack.enter_context(connect(client)) for _ in range(10)]
        assert read_all(silent[5]) == b""
        assert post(client).status_code == 200
        assert refused(client, "connections") == 7


def test_with_every_connection_busy_only_probes_get_in():
    stub = Gated(concurrency=2)
    with serve({"stub": stub}, max_connections=1) as client, pending(client):
        wait_until(lambda: stub.queries)
        response = post(client)
        assert refusal(response) == (503, "too_many_connections")
        assert response.headers["retry-after"] == "1"
        assert client.get("/healthz").status_code == 200
        stub.gate.set()


@pytest.mark.parametrize("path", ["/rerank", "/events", "/nowhere"])
def test_stalled_uploads_hold_only_so_much_and_shut_out_no_small_request(client, path):
    with ExitStack() as stack:
        for _ in range(2):
            stalled = stack.enter_context(connect(client))
            stalled.sendall(head(501 * KIB, path.encode()) + b" " * 500 * KIB)
        wait_until(lambda: metric(client, "held_bytes") == 1000 * KIB)
        for content in (RERANK.ljust(100 * KIB), iter([RERANK.ljust(100 * KIB)])):
            response = client.post(path, content=content)
            assert (refusal(response), response.headers["retry-after"]) == (
                (429, "overloaded"),
                "1",
            )
        assert post(client).status_code == 200
    wait_until(lambda: metric(client, "held_bytes") == 0)
    assert client.post("/rerank", content=RERANK.ljust(600 * KIB)).status_code == 200
    assert refusal(client.post(path, content=b" " * 601 * KIB)) == (413, "body_too_large")


def test_a_body_of_countless_values_is_refused_undecoded(client):
    nested = b'{"history": [], "candidates": [' + b"[[[[]]]]," * 50_000
    response = client.post("/rerank", content=nested)
    assert refusal(response) == (422, "bad_request")
    assert "10000 JSON values" in response.json()["detail"]
    wordy = {"id": "a", "description": '[{"a": 1}], \\' * 30_000}
    assert post(client, candidates=[wordy]).status_code == 200


def test_a_large_body_is_read_in_a_thread_to_the_same_effect(tmp_path):
    history = [{"id": n, "time": f"2024-05-01T09:{n:02}:00Z", "title": "tent"} for n in range(9)]
    rules = {"filter": {"price": {"lt": 5}}, "pin": [{"id": "c1", "position": 1}]}
    priced = [{"id": f"c{n}", "price": n, "colour": "red"} for n in range(9)]
    requests = [
        ("/rerank", {"history": history, "candidates": priced, "rules": rules}),
        ("/rerank", {"history": history, "candidates": priced * 2}),
        ("/rerank", {"history": [], "candidates": [[]], "topn": 1}),
        ("/events", {"events": [{"user_id": "u", "item_id": "c1", "time": 5}]}),
        ("/events", {"events": [{"user_id": "u"}]}),
        ("/items", {"items": priced}),
    ]

    def answers(state, size):
        with serve({"stub": Stub()}, max_candidates=10, state=str(tmp_path / state)) as client:
            for path, body in requests:
                answer = client.post(path, content=json.dumps(body).ljust(size)).json()
                yield {key: answer[key] for key in answer.keys() - {"timing_ms", "ranking_id"}}

    in_a_thread = list(answers("thread", LARGE_BODY))
    codes = [answer.get("code") for answer in in_a_thread]
    assert codes == [None, "too_many_candidates", "bad_request", None, "bad_request", None]
    assert list(answers("loop", 0)) == in_a_thread


def test_counting_values_agrees_with_decoding():
    rng = random.Random(0)

    def made(depth):
        size = rng.randint(1, 4)
        match rng.randrange(3) if depth else 0:
            case 0:
                return "".join(rng.choices('\\"[{,:a', k=rng.randrange(8)))
            case 1:
                return [made(depth - 1) for _ in range(size)]
        return {made(0): made(depth - 1) for _ in range(size)}

    def plain(value):
        if isinstance(value, dict):
            return 4 + 4 * len(value) + sum(map(plain, value.values()))
        return 4 + len(value) + sum(map(plain, value)) if isinstance(value, list) else 2

    for _ in range(300):
        body = json.dumps(document := made(3)).encode()
        assert count_values(body) == plain(document)


def test_pipelined_requests_are_answered_in_order(client):
    with connect(client) as connection:
        last = b"GET /nowhere HTTP/1.1\r\nConnection: close\r\n\r\n"
        too_large = head(700 * KIB) + b" " * 700 * KIB
        connection.sendall(head(len(RERANK)) + RERANK + head(1) + b"{" + too_large + last)
        statuses = [part[:3] for part in read_all(connection).split(b"HTTP/1.1 ")[1:]]
    assert statuses == [b"200", b"422", b"413", b"404"]


def test_a_request_may_come_a_byte_at_a_time(client):
    with connect(client) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in (head(len(RERANK)) + RERANK) * 2 + b"GET /healthz HTTP/1.0\r\n\r\n":
            connection.send(bytes([byte]))
        assert read_all(connection).count(b"HTTP/1.1 200") == 3


def test_a_caller_who_asks_first_is_invited_or_refused(client):
    with connect(client) as connection:
        connection.sendall(head(len(RERANK), more=b"Expect: 100-continue\r\n"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(RERANK)
        assert reply_on(connection) == (200, None)
        connection.sendall(head(700 * KIB, more=b"Expect: 100-continue\r\n"))
        assert reply_on(connection) == (413, "body_too_large")
        assert connection.recv(1) == b""


def test_an_offer_of_http_2_is_passed_over(client):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
    with connect(client) as connection:
        for _ in range(2):
            connection.sendall(head(len(RERANK), more=offer) + RERANK)
            assert reply_on(connection) == (200, None)


def test_mangled_and_cut_streams_leave_nothing_held(client, caplog):
    rng = random.Random(0)
    chunked = b"POST /rerank HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n"
    whole = [
        head(len(RERANK)) + RERANK,
        head(len(RERANK), b"/nowhere", b"Expect: 100-continue\r\n") + RERANK,
        head(len(RERANK), more=b"Connection: Upgrade\r\nUpgrade: h2c\r\n") + RERANK,
        head(700 * KIB),
        chunked % (len(RERANK), RERANK),
        b"HEAD /healthz HTTP/1.1\r\n\r\n" * 70,
    ]
    for _ in range(150):
        stream = bytearray(b"".join(rng.choices(whole, k=3)))
        for _ in range(rng.randrange(3)):
            stream[rng.randrange(len(stream))] = rng.randrange(256)
        with connect(client) as connection:
            connection.sendall(stream[: rng.randrange(2 * len(stream))])
    wait_until(lambda: metric(client, "open_connections") == 1)
    # A ranking that has begun outlives its connection for a moment.
    wait_until(lambda: metric(client, "held_bytes") == metric(client, "in_flight") == 0)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    assert post(client).status_code == 200
