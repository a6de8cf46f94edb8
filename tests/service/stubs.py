"""Backends whose behaviour a test scripts, and ways to look at a running service."""

import asyncio
import inspect
import json
import socket
import threading
from contextlib import contextmanager

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from nextrank.backends.base import Backend, Scores, Traits
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.backends.threaded import ThreadedBackend

BODY = {"history": ["h1", "h2"], "candidates": ["a", "b", "c"]}
ABC = {"a": 0.2, "b": 0.1, "c": 0.9}


def by_id(table):
    return lambda query: [table.get(item.id, 0.0) for item in query.candidates]


def failing(error):
    def fail(query):
        raise error

    return fail


async def hang(query):
    await asyncio.Event().wait()


def as_scores(result):
    return result if isinstance(result, Scores) else Scores(np.array(result, dtype=np.float64))


class Stub(Backend):
    """`behave` takes a query and returns scores or their values; it may be async."""

    model = "stub-1"

    def __init__(self, behave=None, traits=None, **settings):
        super().__init__(BackendSettings(**settings), Resources())
        self.traits = Traits(**{"score_type": "score", "needs": "nothing", **(traits or {})})
        self.behave = behave or by_id(ABC)
        self.queries = []

    async def score(self, query):
        self.queries.append(query)
        result = self.behave(query)
        return as_scores(await result if inspect.isawaitable(result) else result)


class Gated(ThreadedBackend):
    """Blocks its thread until `gate` is set."""

    model = "gated-1"
    quick_candidates = 0
    traits = Traits("score", needs="nothing")

    def __init__(self, behave=None, is_open=False, **settings):
        super().__init__(BackendSettings(**settings), Resources())
        self.behave = behave or by_id(ABC)
        self.gate = threading.Event()
        self.queries = []
        if is_open:
            self.gate.set()

    def compute(self, query):
        self.queries.append(query)
        self.gate.wait(120)
        return as_scores(self.behave(query))


def post(client, **fields):
    return client.post("/rerank", json=BODY | fields)


def rerank(client, **fields):
    response = post(client, **fields)
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    assert response.headers["x-request-id"]
    return response.status_code, response.json()["code"]


def warnings(answer):
    return {warning["code"]: warning["message"] for warning in answer["warnings"]}


def samples(client, name, **labels):
    return [
        sample
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.name == f"nextrank_{name}" and labels.items() <= sample.labels.items()
    ]


def metric(client, name, **labels):
    return sum(sample.value for sample in samples(client, name, **labels))


@contextmanager
def pending(client, **fields):
    """Sends a request on a socket of its own, and hangs up when the block ends."""
    body = json.dumps(BODY | fields)
    key = client.headers.get("authorization", "")
    head = f"POST /rerank HTTP/1.1\r\nHost: test\r\nAuthorization: {key}\r\n"
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        yield connection
