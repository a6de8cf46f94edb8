"""Visitors, logins and stored attributes, through HTTP."""

import json

import polars as pl
import pytest

import nextrank
from nextrank.bundle import Bundle
from nextrank.live.export import export
from nextrank.settings import Settings
from nextrank_bench.online.reading import read_export
from nextrank_bench.online.results import Question, results_of
from tests.people.asking import codes, had, post, ranked, seen, service
from tests.support import storefront
from tests.support.server import serve, wait_until
from tests.support.storefront import ITEMS, NOW

PLAIN = {"enabled_backends": ["passthrough"]}


def send(client, *rows, **more):
    names = "user_id", "anonymous_id", "item_id", "time"
    events = [dict(zip(names, row, strict=True), **more) for row in rows]
    return post(client, "/events", events=events)


@pytest.fixture
def family(state):
    """Ann and then Bo log in on one tablet."""
    with serve(state=state, **PLAIN) as client:
        send(client, (None, "tablet", "a", 10), ("ann", "tablet", "b", 20), ("ann", None, "x", 5))
        send(
            client, (None, "tablet", "c", 30), (None, "tablet", "e", 50), ("bo", "tablet", "d", 40)
        )
        yield client


def test_a_visitors_events_are_those_of_whoever_had_logged_in(family):
    assert (had(family, "ann"), had(family, "bo")) == (list("xabc"), list("de"))
    assert seen(family, "abcdex", anonymous_id="tablet") == "de"
    assert seen(family, "abcdex", user_id="ann", anonymous_id="tablet") == "abcx"
    assert had(family, "tablet") == []


def test_no_ranking_uses_a_later_login(family):
    assert seen(family, "abcdex", anonymous_id="tablet", time=15) == "a"
    assert seen(family, "abcdex", user_id="ann", time=15) == "x"
    assert seen(family, "abcdex", anonymous_id="tablet", time=35) == "abcx"


def test_a_ranking_with_both_ids_uses_both_and_links_nothing(family):
    send(family, (None, "new", "c", 60))
    assert seen(family, "abcdex", user_id="bo", anonymous_id="new") == "cde"
    assert had(family, "bo") == list("de")
    post(family, "/users", users=[{"id": "bo", "anonymous_id": "new"}])
    assert had(family, "bo") == list("dec")


def test_erasing_a_user_erases_their_visitors(family, state, tmp_path):
    post(family, "/users", users=[{"id": "ann", "country": "DE"}])
    seen(family, "a", anonymous_id="tablet")
    wait_until(lambda: family.get("/users/bo").json()["rankings"])
    family.delete("/users/ann")
    assert (had(family, "ann"), had(family, "tablet", anonymous=True)) == ([], [])
    assert had(family, "bo") == ["d"]
    assert send(family, ("ann", "tablet", "b", 20), (None, "tablet", "a", 10))["erased"] == 2
    export(Settings(state=state), tmp_path / "out", print)
    assert not any("ann" in file.read_text() for file in (tmp_path / "out").glob("*.jsonl"))
    assert (tmp_path / "out/rankings.jsonl").read_text() == ""


def test_erasure_hides_the_bundles_visitors_and_attributes(storefront_bundle, tmp_path):
    with service(storefront_bundle, tmp_path) as client:
        before = client.get("/users/u4").json()
        assert ("phone4" in before["anonymous_ids"], before["attributes"]) == (
            True,
            {"country": "FR"},
        )
        client.delete("/users/u4")
        assert client.get("/users/u4").json().keys() == {
            "user_id",
            "history",
            "stored_events",
            "rankings",
        }
        assert seen(client, ITEMS, anonymous_id="phone4") == ""


def test_an_id_with_thousands_of_links_has_limits(tmp_path):
    with serve(state=str(tmp_path), **PLAIN) as client:
        send(client, *((None, f"v{n}", f"item{n}", 1e9 + n * 86_400) for n in range(2000)))
        logins = [
            {"id": "bot", "anonymous_id": f"v{n}", "time": 1e9 + n * 86_400} for n in range(2000)
        ]
        assert codes(post(client, "/users", users=logins)) == {"many_links": 2000}
        assert had(client, "bot") == [f"item{n}" for n in range(1900, 2000)]
        client.delete("/users/bot")
        assert had(client, "v0", anonymous=True) == []


def test_logging_in_keeps_the_arm_and_the_report_follows_the_visitor(tmp_path):
    scenarios = {"home": {"split": {"passthrough": 1, "lexical": 1}}}
    with serve(state=str(tmp_path / "state"), scenarios=scenarios, **PLAIN) as client:
        asked = {"scenario": "home", "candidates": ["a"], "history": [], "time": 100}
        arms = [
            [
                post(client, "/rerank", **asked | ids)["arm"]
                for ids in (who, who | {"user_id": f"u{n}"})
            ]
            for n, who in enumerate({"anonymous_id": f"v{n}"} for n in range(20))
        ]
        events = (None, "v1", "a", 101), ("u2", None, "a", 102), ("u3", "v3", "a", 103)
        send(client, *events, type="purchase")
    assert {tuple(pair) for pair in arms} == {("lexical",) * 2, ("passthrough",) * 2}
    export(Settings(state=str(tmp_path / "state")), tmp_path / "out", print)
    question = Question(None, None, None, [], [])
    [test] = results_of(read_export(tmp_path / "out"), question, 200).tests
    for row in test["arms"]:
        acted = [pair[0] for pair in arms[1:4]].count(row["arm"])
        assert (row["clicks"]["total"], row["orders"]["total"]) == (acted, acted)
    assert test["users"] == 20


@pytest.mark.parametrize("country", storefront.COUNTRIES)
def test_a_new_user_is_ranked_by_their_attributes(storefront_bundle, tmp_path, country):
    liked = set(list(ITEMS)[storefront.COUNTRIES.index(country) :: 3])
    other = next(each for each in storefront.COUNTRIES if each != country)
    with service(storefront_bundle, tmp_path) as client:
        post(
            client,
            "/users",
            users=[{"id": "new", "country": country}, {"id": "moved", "country": other}],
        )
        post(client, "/users", users=[{"anonymous_id": "guest", "country": country}])
        for asker in (
            {"user_id": "new"},
            {"anonymous_id": "guest"},
            {"user_id": "moved", "context": {"country": country}},
        ):
            answer = post(client, "/recommend", top_n=5, retrieve=12, time=NOW, **asker)
            assert (answer["backend"], {r["id"] for r in answer["results"]} <= liked) == (
                "fusion",
                True,
            )
        post(client, "/users", users=[{"id": "new", "unset": ["country"]}])
        assert post(client, "/recommend", user_id="new")["fallback"]["reason"] == "no_history"


def test_posted_users_get_the_names_and_types_of_the_users_file(tmp_path):
    users = storefront.users().with_columns(age=pl.int_range(pl.len()) + 20)
    sources = {"events": storefront.frame(storefront.PAST), "users": users}
    quick = {"encoder": "none", "epochs": {"sasrec": 1, "fusion": 1}}
    nextrank.train(**sources, user_attributes="country,age", out=tmp_path / "bundle", **quick)
    sent = [
        {"userId": "ann", "anonymousId": "v", "Country": "NO", "age": "31", "Plan": "gold"},
        {"id": "ann", "age": "old", "country": None},
    ]
    with service(tmp_path / "bundle", tmp_path / "state") as client:
        warned = codes(post(client, "/users", users=sent))
        held = client.get("/users/ann").json()
    assert warned == {"other_spelling": 1, "unreadable_value": 1, "empty_value": 1}
    assert held["attributes"] == {"country": "NO", "age": 31, "Plan": "gold"}
    assert held["anonymous_ids"] == ["v"]


@pytest.mark.slow
def test_a_retrain_keeps_visitors_attributes_and_details(tmp_path):
    bundle, state = storefront.train_on(tmp_path, storefront.PAST[:900]), tmp_path / "state"
    line = {"item_id": "i1", "type": "purchase", "quantity": 2, "order_id": "o", "query": "mug"}
    with service(bundle, state) as client:
        post(client, "/events", events=[line | {"anonymous_id": "v", "time": NOW}])
        post(client, "/users", users=[{"id": "new", "anonymous_id": "v", "country": "DE"}])
        before = [
            client.get(f"/users/{name}").json() | {"stored_events": 0} for name in ("new", "u1")
        ]
    assert before[0]["history"][0]["value"] == 2 * ITEMS["i1"]["price"]
    nextrank.retrain(bundle=bundle, state=state, gate=False, report=print)
    assert list(Bundle(bundle).manifest.fusion["user_attributes"]) == ["country"]
    for served_state in (None, state):
        with service(bundle, served_state) as client:
            after = [
                client.get(f"/users/{name}").json() | {"stored_events": 0} for name in ("new", "u1")
            ]
            assert after == before
            assert len(ranked(client, user_id="new")) == len(ITEMS)


@pytest.mark.parametrize(
    ("path", "entry", "named"),
    [
        ("events", {"item_id": "a"}, "user_id"),
        ("events", {"user_id": "u", "item_id": "a", "value": -1}, "value"),
        ("events", {"user_id": "u", "item_id": "a", "value": 1e13}, "value"),
        ("events", {"user_id": "u", "item_id": "a", "value": float("inf")}, "value"),
        ("events", {"user_id": "u", "item_id": "a", "value": float("nan")}, "value"),
        ("events", {"user_id": "u", "item_id": "a", "quantity": "two"}, "quantity"),
        ("events", {"user_id": "u", "item_id": "a", "quantity": True}, "quantity"),
        ("events", {"user_id": "u", "item_id": "a", "query": "x" * 513}, "query"),
        ("events", {"anonymous_id": ["v"], "item_id": "a"}, "anonymous_id"),
        ("users", {"country": "DE"}, "id"),
        ("users", {"id": "u", "address": {"city": "Ulm"}}, "address"),
        ("users", {"id": "u", "note": "x" * 5000}, "note"),
        ("items", {"id": "a", "price": 1, "unset": ["price"]}, "unset"),
        ("items", {"id": "a", "unset": "price"}, "unset"),
    ],
)
def test_a_bad_batch_is_refused_whole_and_names_the_field(plain, path, entry, named):
    good = {
        "events": {"user_id": "u", "item_id": "a"},
        "users": {"id": "u", "age": 3},
        "items": {"id": "a"},
    }
    response = plain.post(f"/{path}", content=json.dumps({path: [good[path], entry]}))
    assert (response.status_code, f"`{path}[1].{named}`" in response.json()["detail"]) == (
        422,
        True,
    )
    assert plain.get("/users/u").json().keys().isdisjoint({"attributes"})
    assert (had(plain, "u"), plain.get("/items").json()["items"]) == ([], [])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with serve(state=str(tmp_path_factory.mktemp("state")), **PLAIN) as client:
        yield client


def test_doubtful_events_are_accepted_with_a_warning_and_a_count(plain):
    rows = [
        ("undefined", None, "a", 1),
        ("null", "v9", "b", 2),
        (" pad ", None, " c\n", 3),
        (7.0, None, "d", 4),
    ]
    answer = send(
        plain, *rows, ("w", None, "NULL", 5), ("w", None, "e", 4e9), ("8.0", None, "f", 20240131)
    )
    assert (answer["accepted"], answer["skipped"]) == (5, 2)
    assert codes(answer) == {
        "placeholder_id": 2,
        "future_event": 1,
        "doubtful_id": 1,
        "doubtful_time": 1,
    }
    assert (had(plain, "pad"), had(plain, "7"), had(plain, "v9", anonymous=True)) == (
        ["c"],
        ["d"],
        ["b"],
    )
    assert seen(plain, [" c", "d"], user_id=" pad ") == "c"
    assert 'nextrank_write_warnings_total{code="placeholder_id"} 2' in plain.get("/metrics").text


def test_lines_of_one_item_add_up_and_a_negative_quantity_is_a_return(plain):
    line = {"user_id": "lines", "item_id": "a", "time": 9, "type": "Purchase", "order_id": 5}
    lines = [line | {"quantity": 1, "value": "$4.50"}, line | {"quantity": 2, "value": 9}]
    post(
        plain,
        "/events",
        events=[*lines, lines[0], line | {"time": 10, "quantity": -1, "value": -4.5}],
    )
    found = [
        (e["type"], e["quantity"], e["value"]) for e in plain.get("/users/lines").json()["history"]
    ]
    assert found == [("Purchase", 3, 13.5), ("return", 1, 4.5)]
    rules = {"exclude_seen": ["purchase"]}
    assert post(plain, "/rerank", user_id="lines", candidates=["a"], rules=rules)["removed"]
