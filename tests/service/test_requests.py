"""What a backend is given: times, types, attributes, context, new text and its own bundle."""

import json
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pytest
from msgspec import structs

from nextrank.engine import parsing
from nextrank.engine.entries import HistoryItem
from nextrank.engine.parsing import RequestParser
from nextrank.errors import ConfigError, RequestError
from nextrank.schema.items import ItemText
from nextrank.schema.times import read_time
from nextrank.schema.values import read_attributes
from nextrank.settings import Settings, load_settings
from nextrank.text.table import TextTable
from tests.service.bundles import write_bundle
from tests.service.stubs import Stub, post, refusal, rerank, warnings
from tests.support.answers import ids, scores
from tests.support.server import serve

SHOP = {"reads_times": True, "attributes": ("price", "score"), "event_types": ("buy", "view")}


@pytest.fixture(scope="module")
def stubs():
    return {"shop": Stub(traits=SHOP), "plain": Stub(), "popularity": Stub()}


@pytest.fixture(scope="module")
def client(stubs):
    with serve(stubs, without_history="passthrough") as client:
        yield client


def test_the_moment_and_the_context_reach_the_backend(client, stubs):
    before = time.time()
    rerank(client)
    assert before <= stubs["shop"].queries[-1].time <= time.time()
    rerank(client, time="1970-01-01T00:00:00Z", context={"device": "phone", "gone": None})
    query = stubs["shop"].queries[-1]
    assert (query.time, query.context) == (0, {"device": "phone"})


@pytest.mark.parametrize(("field", "value"), [("time", "soon"), ("time", []), ("context", 1)])
def test_a_bad_moment_or_context_is_named(client, field, value):
    response = post(client, **{field: value})
    assert refusal(response) == (422, "bad_request")
    assert f"`{field}`" in response.json()["detail"]


def test_an_unreadable_time_and_an_unseen_type_warn_and_count_as_absent(client, stubs):
    history = [{"id": "a", "time": 5, "type": "buy"}, {"id": "b", "time": "May", "type": "wish"}]
    found = warnings(rerank(client, history=[*history, "c"]))
    assert "'May'" in found.pop("unreadable_time")
    assert "'wish'" in found.pop("unknown_event_type")
    assert not found
    query = stubs["shop"].queries[-1]
    np.testing.assert_equal(query.history_times, [5, np.nan, np.nan])
    assert query.history_types == ["buy", None, None]


def test_a_history_sent_newest_first_warns_and_is_sorted_for_a_reader_of_times(client, stubs):
    history = [{"id": "new", "time": 9, "type": "buy"}, "untimed", {"id": "old", "time": 1}]
    for backend, expected in ("plain", "new untimed old"), ("shop", "old untimed new"):
        assert "history_order" in warnings(rerank(client, backend=backend, history=history))
        assert stubs[backend].queries[-1].history.ids == expected.split()
    assert stubs["shop"].queries[-1].history_types == [None, None, "buy"]
    assert not warnings(rerank(client, history=history[::-1]))


def test_only_the_keys_that_nothing_reads_are_called_ignored(client, stubs):
    candidates = [{"id": "a", "price": 2, "score": None, "brand": "Acme", "size": "L"}]
    fields = {"history": [{"id": "h", "type": "buy"}], "candidates": candidates}
    answer = rerank(client, **fields, rules={"filter": {"size": "L"}})
    assert warnings(answer) == {"ignored_keys": "These item keys were ignored: 'brand'."}
    seen = stubs["shop"].queries[-1].candidates.attributes(0)
    assert seen == {"price": 2, "brand": "Acme", "size": "L"}
    assert "'size', 'type'" in warnings(rerank(client, **fields, backend="plain"))["ignored_keys"]
    assert "'price'" in str(warnings(rerank(client, candidates=[{"id": "a", "price": {"eur": 2}}])))


def test_inline_text_is_cleaned_as_a_files_is(client, stubs):
    title = "<b>Salt</b> &amp;  pepper"
    answer = rerank(client, candidates=[{"title": title, "categories": "Home > Kitchen"}])
    text = stubs["shop"].queries[-1].candidates.text(0)
    assert (ids(answer), text) == ([title], ItemText("Salt & pepper", "", ("Home", "Kitchen")))


def test_a_user_without_history_can_keep_the_order_sent(client):
    answer = rerank(client, history=[])
    assert (answer["backend"], ids(answer)) == ("passthrough", ["a", "b", "c"])
    refused = pytest.raises(ConfigError, match="needs no history")
    with refused, serve({"stub": Stub()}, without_history="lexical"):
        pass


def test_each_backend_ranks_from_its_own_bundle(tmp_path):
    write_bundle(tmp_path / "old", {"h": "red tent", "a": "red mug", "b": "blue pen"})
    write_bundle(tmp_path / "new", {"c": "green ink", "b": "tent peg", "h": "red tent"})
    config = tmp_path / "service.toml"
    config.write_text('bundle = "old"\n[backends.next]\ntype = "lexical"\nbundle = "new"\n')
    settings = load_settings({"config": config, "backends": "broken,next"}, {})
    broken = Stub(lambda query: [], fallback="next")
    with serve({"broken": broken}, **settings.model_dump()) as client:
        old, new, fallen = (
            rerank(client, backend=name, history=["h"], candidates=["c", "c", "a", "b"])
            for name in ("lexical", "next", "broken")
        )
    assert (old["bundle"][:4], ids(old), scores(old)["c"]) == ("old@", ["a", "b", "c"], None)
    assert (new["bundle"][:4], ids(new), scores(new)["a"]) == ("new@", ["b", "c", "a"], None)
    assert (fallen["bundle"], fallen["results"]) == (new["bundle"], new["results"])


def test_unseen_text_is_computed_once_and_holds_up_no_other_request():
    started, gate, computed = threading.Event(), threading.Event(), []

    def lengths(texts):
        computed.extend(text.title for text in texts)
        if texts[0].title == "slow":
            started.set()
            gate.wait(120)
        return np.array([[len(text.title)] for text in texts])

    table = TextTable(lengths, None, [], 10, lambda hits, misses: None)
    stub = Stub(lambda query: table.rows(query.candidates, query.cache)[:, 0], concurrency=1)
    stub.slow_tables = [table]
    with serve({"stub": stub}) as client, ThreadPoolExecutor() as pool:
        rerank(client, candidates=[{"title": "cached"}])
        slow = pool.submit(rerank, client, candidates=[{"title": "slow"}], cache=False)
        started.wait(120)
        assert ids(rerank(client, candidates=["a", {"title": "cached"}])) == ["cached", "a"]
        gate.set()
        assert scores(slow.result()) == {"slow": 4}
    assert computed == ["item", "cached", "slow"]


def some_entry(rng):
    values = {
        "id": ["a", "b", 7, 10**30, None],
        "title": ["Mug", " ", None],
        "categories": [["x"], "x", None],
        "time": [1, 1.7e12, "2024-05-01T09:30:00Z", "2024-05-01 09:30", "17", "x:", None],
        "type": ["buy", None],
        "price": [1, 2.5, True, "low", "", None, ["x"], [1], {}, float("nan")],
    }
    odd = rng.random() < 0.05
    keys = rng.sample(sorted(values), rng.randrange(5))
    entry = {key: rng.choice([1.5, [[]], False] if odd else values[key]) for key in keys}
    return rng.choice(["a", 3, {"id": "c"} | entry, {"id": "c"} | entry, entry if odd else "b"])


def plain_entry(sent):
    if type(sent) in (str, int):
        return sent
    item = HistoryItem.model_validate(sent, strict=True)
    if item.id is None and not (item.title or "").strip():
        raise ValueError
    return item


def test_columns_hold_what_the_schema_reads_item_by_item():
    parser, rng, refused = RequestParser(Settings()), random.Random(0), 0
    for _ in range(1000):
        sent = {"history": [some_entry(rng) for _ in range(rng.randrange(4))], "candidates": []}
        try:
            plain = list(map(plain_entry, sent["history"]))
        except ValueError:
            refused += 1
            with pytest.raises(RequestError):
                parser.parse(json.dumps(sent).encode())
            continue
        read = parser.parse(json.dumps(sent).encode()).history
        assert len(read) == len(plain)
        for place, item in enumerate(plain):
            if isinstance(item, str | int):
                assert read.ids[place] == str(item)
                continue
            assert read.ids[place] == (item.title if item.id is None else str(item.id))
            assert read.attributes.get(place, {}) == read_attributes(item.model_extra)
            assert (read.types and read.types[place]) == item.type or not isinstance(item.type, str)
            moment = np.nan if read.times is None else read.times[place]
            np.testing.assert_equal(moment, np.float64(read_time(item.time)))
    assert 10 < refused < 500


def parsed(parser, body):
    try:
        request = parser.parse(body)
    except RequestError as error:
        return str(error)
    return asdict(request) | {"rules": repr(request.rules)}


def test_the_quick_decoders_agree_with_the_plain_one(monkeypatch):
    parser, rng = RequestParser(Settings()), random.Random(0)
    events = {
        "id": ["a", "\u00e9"] * 9 + [7, None],
        "time": [1, 1.7e12, 10**30, "2024-05-01T09:30:00Z", "x:", None] * 3 + [[], math.inf],
        "type": ["buy", "", None] * 6 + [3],
    }
    others = {
        "candidates": [["a", {"id": 10**30, "price": 2}]] * 5 + [None, [math.nan]],
        "user_id": ["u", 7, 10**30, None, 1.5, True],
        "backend": ["stub", None, 1],
        "scenario": ["home", None],
        "deadline_ms": [5, 2.5, None, 0, 10**7, "5"],
        "fallback": [True, False, None, 0],
        "top_n": [1, 2.0],
        "warnings": [[]],
    }
    bodies = []
    for _ in range(1000):
        history = [
            {key: rng.choice(events[key]) for key in ["id", *rng.sample(sorted(events), 2)]}
            for _ in range(rng.randrange(4))
        ]
        fields = {key: rng.choice(others[key]) for key in rng.sample(sorted(others), 2)}
        bodies.append(json.dumps({"history": history, "candidates": ["a"]} | fields).encode())
    quick = [parsed(parser, body) for body in bodies]
    assert sum("PlainEvent(" in repr(parsing.decode_request(body)) for body in bodies) > 400

    monkeypatch.setattr(parsing, "decode_request", parsing.decode)
    for body, found in zip(bodies, quick, strict=True):
        np.testing.assert_equal(found, parsed(parser, body))
        if isinstance(found, dict) and b"Infinity" not in body:
            routing = structs.asdict(parsing.decode_routing(body))
            routing["user_id"] = routing["user_id"] and str(routing["user_id"])
            assert routing == {name: found[name] for name in routing}


@pytest.mark.parametrize("field", ["rules", "context", "candidates", "time", "backend"])
def test_a_deeply_nested_field_is_no_crash(field):
    with serve({"stub": Stub()}) as client:
        for depth in (150, 600, 900, 5000):
            nested = '{"filter":' * depth + "1" + "}" * depth
            body = f'{{"history": [{{"id": "a"}}], "candidates": ["b"], "{field}": {nested}}}'
            assert client.post("/rerank", content=body).status_code in (200, 422)
