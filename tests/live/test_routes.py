"""Live state through real HTTP."""

import tarfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import pytest

from nextrank.live.backup import restore
from nextrank.live.stores import open_store
from nextrank.live.stores.base import Log
from nextrank.schema.items import LONGEST_ID
from tests.live.test_export import export
from tests.live.workers import T0, bundle_of
from tests.service.stubs import metric
from tests.support.server import serve, wait_until

EVENT = {"user_id": "u", "item_id": "tent"}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return bundle_of(tmp_path_factory.mktemp("live") / "shop", [("ann", "tent", T0, None)])


@pytest.fixture(scope="module")
def client(bundle):
    state = str(bundle.parent / "state")
    with serve(bundle=bundle, state=state, enabled_backends=["lexical"], max_batch=5) as client:
        yield client


def post(client, path, **body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def ranked(client, user_id, candidates=("pen", "stove"), **fields):
    answer = post(client, "/rerank", user_id=user_id, candidates=candidates, **fields)
    return [result["id"] for result in answer["results"]]


def test_an_event_changes_the_next_ranking_as_a_sent_history_would(client):
    assert ranked(client, "ann") == ["stove", "pen"]  # from the bundle
    events = [{"user_id": 7, "item_id": "ink"}]
    assert post(client, "/events", events=events) == {"accepted": 1, "duplicates": 0}
    answers = [
        post(client, "/rerank", candidates=["stove", "pen"], **source)["results"]
        for source in ({"user_id": "7"}, {"history": ["ink"]})
    ]
    assert answers[0] == answers[1]
    assert answers[0][0]["id"] == "pen"
    assert ranked(client, 7, history=["tent"]) == ["stove", "pen"]


def test_every_spelling_of_an_instant_is_one_event(client):
    times = ["2011-03-13T07:06:40.123Z", "2011-03-13 08:06:40.123+01:00", T0 + 0.123, 1300000000123]
    events = [{"user_id": "spelt", "item_id": "ink", "time": time} for time in times]
    before = metric(client, "events_total", result="duplicate")
    assert post(client, "/events", events=events) == {"accepted": 1, "duplicates": 3}
    assert metric(client, "events_total", result="duplicate") == before + 3


def test_a_user_is_shown_and_erased_whatever_their_id(client):
    user = "a/b ü?%'\"\n--"
    path = f"/users/{quote(user, safe='')}"
    post(client, "/events", events=[{"user_id": user, "item_id": "ink", "time": T0, "type": "buy"}])
    post(client, "/rerank", user_id=user, candidates=["pen"], record=False)
    answer = post(client, "/rerank", user_id=user, candidates=["pen"], time=T0 + 1)
    wait_until(lambda: client.get(path).json()["rankings"])
    assert client.get(path).json() == {
        "user_id": user,
        "history": [{"id": "ink", "time": T0, "type": "buy"}],
        "stored_events": 1,
        "rankings": [{"ranking_id": answer["ranking_id"], "time": T0 + 1}],
    }
    assert client.delete(path).json() == {"erased": user}
    nothing = {"user_id": user, "history": [], "stored_events": 0, "rankings": []}
    assert client.get(path).json() == nothing


def test_an_item_is_ranked_by_its_text_and_attributes_at_once(client):
    candidates, rules = ["pen", "a/lamp"], {"filter": {"price": {"lt": 10}}}
    post(client, "/items", items=[{"id": "a/lamp", "title": "<b>camping</b> lamp", "price": 20}])
    assert ranked(client, "ann", candidates) == ["a/lamp", "pen"]
    assert ranked(client, "ann", candidates, rules=rules) == []
    post(client, "/items", items=[{"id": "a/lamp", "title": None, "price": 5}])
    assert ranked(client, "ann", candidates, rules=rules) == ["a/lamp"]
    assert client.get("/items", params={"q": "lamp"}).json()["items"][0]["title"] == "camping lamp"
    assert client.delete("/items/a%2Flamp").json() == {"deleted": "a/lamp"}
    assert client.get("/items", params={"q": "lamp"}).json()["items"] == []


@pytest.mark.parametrize(
    ("name", "bad", "message"),
    [
        ("events", {"user_id": "u"}, "`events[1].item_id` is required"),
        ("events", EVENT | {"user_id": " "}, "`events[1].user_id` must be a whole number, or a"),
        ("events", EVENT | {"user_id": True}, "`events[1].user_id` must be"),
        ("events", EVENT | {"item_id": 1.5}, "`events[1].item_id` must be"),
        ("events", EVENT | {"item_id": "x" * 4097}, "`events[1].item_id` must be"),
        ("events", EVENT | {"time": "03/04/2024"}, "`events[1].time` must be"),
        ("events", EVENT | {"time": 1e30}, "`events[1].time` must be"),
        ("events", EVENT | {"time": -1}, "`events[1].time` must be"),
        ("events", EVENT | {"type": ["a"]}, "`events[1].type` must be"),
        ("events", EVENT | {"timestamp": 5}, "`events[1].timestamp` is unknown"),
        ("events", {"user_id": "u", "itemid": "i"}, "Did you mean `item_id`?"),
        ("events", "tent", "`events[1]` must be an object"),
        ("items", {"title": "x"}, "`items[1].id` is required"),
        ("items", {"id": "x", "title": 5}, "`items[1].title` must be a string"),
        ("items", {"id": "x", "size": {"w": 1}}, "`items[1].size` must be a number, a boolean"),
    ],
)
def test_a_bad_batch_is_named_and_stores_nothing(client, bundle, name, bad, message):
    good = EVENT if name == "events" else {"id": "good"}
    with closing(open_store(str(bundle.parent / "state"))) as store:
        before = store.status().heads[Log(name)]
        response = client.post(f"/{name}", json={name: [good, bad]})
        assert store.status().heads[Log(name)] == before
    assert response.status_code == 422
    assert message in response.json()["detail"]


def test_a_body_of_the_wrong_shape_or_size_is_refused(client):
    for body in (b"", b"[]", b'{"events": {}}', b'{"events": [], "x": 1}', b"\xff"):
        assert client.post("/events", content=body).status_code == 422
    refusal = client.post("/events", json={"events": [EVENT] * 6}).json()
    assert (refusal["status"], refusal["code"]) == (422, "batch_too_large")
    assert post(client, "/events", events=[]) == {"accepted": 0, "duplicates": 0}


def test_an_id_has_one_limit_in_every_body_and_any_id_can_be_erased(client):
    longest = "\U0001f600" * LONGEST_ID
    post(client, "/events", events=[{"user_id": longest, "item_id": longest}])
    assert ranked(client, longest, [longest]) == [longest]
    assert client.delete(f"/users/{quote(longest)}").json() == {"erased": longest}
    long, usual = "x" * (LONGEST_ID + 1), {"history": [], "candidates": []}
    refusals = [
        *(client.post("/rerank", json=usual | {name: [long]}) for name in usual),
        client.post("/rerank", json=usual | {"user_id": long}),
        client.post("/recommend", json={"item_id": long}),
        client.post("/items", json={"items": [{"id": long}]}),
    ]
    assert {(each.status_code, "4096" in each.text) for each in refusals} == {(422, True)}
    assert ranked(client, "ann", [{"title": long}]) == [long]
    assert client.delete(f"/users/{long}").json() == {"erased": long}


def test_an_event_from_before_an_erasure_is_left_out_and_counted(client):
    client.delete("/users/left")
    events = [EVENT | {"user_id": "left", "time": T0}, EVENT | {"user_id": "left"}]
    assert post(client, "/events", events=events) == {"accepted": 1, "duplicates": 0, "erased": 1}
    assert client.get("/users/left").json()["stored_events"] == 1


def test_a_key_makes_an_undated_batch_count_once(client):
    def accepted(key, item):
        body = {"events": [{"user_id": "retrying", "item_id": item}]}
        return client.post("/events", json=body, headers={"Idempotency-Key": key}).json()[
            "accepted"
        ]

    tries = [("a", "ink"), ("a", "ink"), ("b", "ink"), ("a", "pen")]
    assert [accepted(*each) for each in tries] == [1, 0, 1, 1]


def test_a_warning_names_no_item_of_a_stored_history(client):
    post(client, "/events", events=[{"user_id": "shy", "item_id": i} for i in ("ink", "private")])
    answer = post(client, "/rerank", user_id="shy", candidates=["pen"])
    assert "cannot use 1 of 2 history items." in answer["warnings"][0]["message"]
    assert "private" not in str(answer)
    assert "private" in str(post(client, "/rerank", history=["ink", "private"], candidates=["pen"]))


def test_without_state_the_bundles_users_are_ranked_and_nothing_is_stored(bundle):
    with serve(bundle=bundle, enabled_backends=["lexical"]) as client:
        assert ranked(client, "ann") == ["stove", "pen"]
        assert client.get("/users").json() == {"users": ["ann"]}
        assert client.get("/users/ann").json()["history"][0]["id"] == "tent"
        for response in (client.post("/events", json={}), client.delete("/users/ann")):
            assert (response.status_code, response.json()["code"]) == (404, "no_state")


def unpack_state(version, state, tmp_path, request):
    with tarfile.open(Path(__file__).with_name(f"state_v{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    if "://" in state:
        redis = request.getfixturevalue("redis_server").client
        for dump in (tmp_path / "redis").iterdir():
            redis.restore(bytes.fromhex(dump.name), 0, dump.read_bytes())


@pytest.mark.parametrize("stored", ["format 1", "format 2", "a backup of format 2"])
def test_a_stored_state_opens_whole(stored, state, bundle, tmp_path, request):
    """The archives hold the same calls, and are never regenerated."""
    if "backup" in stored:
        unpack_state(2, "", tmp_path / "unpacked", request)
        restore(tmp_path / "unpacked" / "backup.gz", state)
    else:
        unpack_state(stored[-1], state, tmp_path, request)
    for_ever = {"keep_events_days": 1e5, "keep_rankings_days": 1e5}
    with serve(bundle=bundle, state=state, enabled_backends=["lexical"], **for_ever) as client:
        assert client.get("/users/ann").json()["history"] == []  # erased
        assert client.get("/users/bo").json()["history"] == [
            {"id": "ink", "time": T0 + 0.5, "type": "view"},
            {"id": "lamp", "time": T0 + 9, "type": None},
        ]
        again = {"user_id": "bo", "item_id": "ink", "time": T0 + 0.5, "type": "view"}
        assert post(client, "/events", events=[again])["duplicates"] == 1
        day = f"{datetime.fromtimestamp(T0, UTC):%F}"
        period = f"/stats?from={day}&until={day}"
        wait_until(lambda: client.get(period).json()["total"]["rankings"] == 1, "the sums", 60)
    files = export(state, tmp_path / "out", "--bundle", bundle)
    assert [item["item_id"] for item in files["items"]] == ["tent", "stove", "ink", "lamp"]
    assert (files["items"][-1]["title"], files["items"][-1]["tags"]) == ("lamp", ["new"])
    [case] = files["cases"]
    assert (case["retrieved"], case["targets"]) == ([{"id": "lamp", "score": 1}, "ink"], ["lamp"])
