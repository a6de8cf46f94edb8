"""The history cut into columns, beside the same body decoded whole."""

import json
import random
from dataclasses import asdict

import numpy as np
import orjson
import pytest

from nextrank.engine import parsing
from nextrank.engine.event_columns import EventColumns, decode_with_columns
from nextrank.errors import RequestError
from nextrank.settings import Settings

VALUES = {
    "id": ["a", "b", 'q"}, \\', "é", 7, "", -3, 1.5, None, 10**30],
    "time": ["2024-05-01T09:30:00Z", "2024-05-02T10:00:00Z", 1714555800, None, "soon", True],
    "type": ["view", "buy", None, 3, ["x"]],
    "title": ["tent"],
}


def made_up_body(rng):
    names = rng.sample(list(VALUES)[: rng.choice([3, 3, 4])], rng.randint(1, 3))
    variety = rng.choice([2, 5, 10])
    history = [
        {name: rng.choice(VALUES[name][:variety]) for name in ["id", *names] if rng.random() < 0.95}
        for _ in range(rng.randrange(5))
    ]
    fields = [("history", history), ("candidates", ["c", {"id": "d"}])]
    fields += rng.choice(
        [[], [], [("context", {"history": [{"id": 1}]})], [("user_id", "history")]]
    )
    layout = rng.choice([{}, {"indent": "\t"}, {"separators": (",", ":")}, {"ensure_ascii": False}])
    body = bytearray(json.dumps(dict(rng.sample(fields, len(fields))), **layout).encode())
    for _ in range(rng.choice([0, 0, 1, 2])):
        at = rng.randrange(len(body))
        slip = rng.choice([b"", b'"id": 2,', *(bytes([each]) for each in b'"\\,:[]{} 0\0\xff')])
        body[at : at + rng.randrange(2)] = slip
    return bytes(body)


def outcome(parser, body):
    try:
        return asdict(parser.parse(body))
    except RequestError as error:
        return error.code, str(error)


def test_any_body_gives_the_same_request_or_the_same_refusal(monkeypatch):
    parser, rng = parsing.RequestParser(Settings(max_history=3)), random.Random(0)
    bodies = [made_up_body(rng) for _ in range(4000)]
    found = [outcome(parser, body) for body in bodies]
    monkeypatch.setattr(parsing, "decode_with_columns", orjson.loads)
    for body, each in zip(bodies, found, strict=True):
        np.testing.assert_equal(each, outcome(parser, body), err_msg=repr(body))
    assert 500 < sum(isinstance(each, dict) for each in found) < 3500


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"separators": (",", ":")}])
def test_plain_events_are_cut_however_they_are_spaced(layout):
    history = [{"id": 'a"', "time": 5}, {"time": "soon", "id": 7}, {"id": "c"}]
    body = json.dumps({"top_n": 1, "history": history}, **layout).encode()
    columns = EventColumns(3, b'"a\\"",7,"c",', b'5,"soon",null,', b"")
    assert decode_with_columns(body) == {"top_n": 1, "history": columns}
