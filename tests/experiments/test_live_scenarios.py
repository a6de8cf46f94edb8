import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from nextrank.live.export import export
from nextrank.settings import Settings
from tests.live.conftest import _redis_server, redis_server, state  # noqa: F401
from tests.outcomes.traffic import PLAIN, post, wait_for_sums
from tests.support import storefront
from tests.support.server import serve, wait_until

CONFIG = {"home": {"rules": {"exclude": ["a"]}}}
ASKED = {"history": [], "candidates": ["a", "b", "c"]}


def ranked(client, scenario="home"):
    answer = client.post("/rerank", json=ASKED | {"scenario": scenario}).json()
    return (
        "".join(each["id"] for each in answer["results"]) if "results" in answer else answer["code"]
    )


def put(client, name="home", status=200, **body):
    response = client.put(f"/scenarios/{quote(name, safe='')}", json=body)
    assert response.status_code == status, response.text
    return response.json()


def test_versions_reach_every_replica_and_an_outdated_write_changes_nothing(state):  # noqa: F811
    settings = {"state": state, "scenarios": CONFIG, **PLAIN}
    with serve(**settings) as one, serve(**settings) as other:
        first = one.get("/scenarios/home").json()
        assert (first["source"], first["version"], ranked(one)) == ("config", 0, "bc")
        second = one.put("/scenarios/home", json=first | {"rules": {"exclude": ["b"]}}).json()
        assert (second["source"], second["version"], ranked(one)) == ("live", 1, "ac")
        assert put(other, status=409, version=0, top_n=1)["code"] == "outdated_version"
        wait_until(lambda: ranked(other) == "ac")
        assert other.get("/scenarios/home").json() == second

        def publish(number):
            body = {"version": 1, "top_n": number}
            return (one, other)[number % 2].put("/scenarios/home", json=body).status_code

        with ThreadPoolExecutor(8) as pool:
            assert sorted(pool.map(publish, range(1, 9))) == [200, *[409] * 7]
        undone = put(other, version=2, **second["versions"][0]["settings"])
        assert [each["version"] for each in undone["versions"]] == [3, 2, 1, 0]
        assert ranked(other) == "ac"
    with serve(**settings) as client:
        assert client.delete("/scenarios/home?version=2").status_code == 409
        assert ranked(client) == "ac"
        assert client.delete("/scenarios/home?version=3").json() == {"deleted": "home"}
        assert (ranked(client), client.get("/scenarios/home").json()["source"]) == ("bc", "config")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serve(state=str(tmp_path_factory.mktemp("state")), scenarios=CONFIG, **PLAIN) as served:
        post(served, "/items", items=[{"id": "a", "title": "Tea", "price": 3}])
        yield served


@pytest.mark.parametrize("name", ["sale", "a/b?c#d", '<b>"Été" 100%</b>'])
def test_a_new_scenario_comes_and_goes(client, name):
    path = f"/scenarios/{quote(name, safe='')}"
    for _ in range(2):
        assert (ranked(client, name), client.get(path).status_code) == ("unknown_scenario", 404)
        assert put(client, name, version=0, top_n=1)["name"] == name
        assert ranked(client, name) == "a"
        for listing in ("/scenarios", "/backends"):
            assert [each["name"] for each in client.get(listing).json()["scenarios"]] == [
                "home",
                name,
            ]
        assert [client.delete(path).status_code for _ in range(2)] == [200, 404]


@pytest.mark.parametrize(
    ("name", "body", "words"),
    [
        ("home", {"rules": {"filter": {"price": "low"}}}, "holds numbers"),
        ("home", {"rules": {"pin": [{"id": "a"}]}}, "pin[0].position` is required"),
        ("home", {"rulez": {}}, "Did you mean `rules`"),
        ("home", {"backend": "gpt"}, "which is not on"),
        ("home", {"shadow": {"no-personalisation": 1}}, "which is not on"),
        ("home", {"backend": "lexical", "split": {"lexical": 1}}, "not both"),
        ("home", {"goal": "fame"}, "'clicks', 'orders' or 'revenue'"),
        ("home", {"version": "0"}, "whole number"),
        (" home", {}, "no space at either end"),
        ("a\nb", {}, "printable"),
        ("x" * 101, {}, "at most 100"),
    ],
)
def test_a_bad_scenario_is_named_and_changes_nothing(client, name, body, words):
    assert words in put(client, name, 422, **body)["detail"]
    assert (ranked(client), client.get("/scenarios/home").json()["version"]) == ("bc", 0)


def test_a_scenario_whose_backend_was_turned_off_keeps_its_rules(tmp_path):
    with serve(state=str(tmp_path), enabled_backends=["passthrough", "recent"]) as client:
        put(client, backend="recent", rules={"exclude": ["c"]})
    with serve(state=str(tmp_path), **PLAIN) as client:
        assert ranked(client) == "ab"
        assert "'recent', which is not on" in client.get("/problems").text
        put(client, version=1)
        assert client.get("/problems").json()["problems"] == []


def test_a_test_survives_a_change_of_rules_and_ends_with_its_split(tmp_path):
    test, then = {"split": {"passthrough": 1, "lexical": 1}, "goal": "orders"}, time.time() - 900

    def visit(client, users, at):
        for number in users:
            post(client, "/rerank", **ASKED, scenario="home", user_id=f"u{number}", time=at)

    def judged(client):
        found = client.get("/tests").json()["tests"]
        orders = [sum(arm["orders"]["total"] for arm in each["arms"]) for each in found]
        return [(each["running"], each["users"], n) for each, n in zip(found, orders, strict=True)]

    with serve(state=str(tmp_path), **PLAIN) as client:
        put(client, **test, shadow={"lexical": 1.0})
        assert judged(client) == [(True, 0, 0)]
        assert client.get("/tests").json()["tests"][0]["headline"] == "Wait 7 days."
        visit(client, range(60), then)
        put(client, **test, top_n=2)
        visit(client, range(50, 110), then + 10)
        put(client, top_n=2)
        visit(client, [0], then + 100)
        bought = {"item_id": "z", "type": "purchase"}
        events = [bought | {"user_id": f"u{n}", "time": then + 50 * n} for n in (1, 3)]
        post(client, "/events", events=events)
        wait_for_sums(client, 121, 2)
        assert judged(client) == [(False, 110, 1)]
        put(client, **test)
        visit(client, range(5), then + 200)
        wait_for_sums(client, 126)
        assert judged(client) == [(True, 5, 0), (False, 110, 1)]
        assert 'nextrank_shadows_total{backend="lexical"' in client.get("/metrics").text


def test_no_personalisation_ranks_anyone_as_a_first_time_visitor(storefront_bundle, tmp_path):
    items, holdout = list(storefront.ITEMS), "no-personalisation"
    settings = {"bundle": storefront_bundle, "state": str(tmp_path / "state")}
    with serve(**settings, enabled_backends=["fusion", "popularity"]) as client:
        put(client, split={holdout: 1, "fusion": 1e-9})
        post(client, "/users", users=[{"id": "ann", "country": storefront.COUNTRIES[1]}])
        events = [{"user_id": "ann", "item_id": item, "type": "purchase"} for item in items[1:4]]
        post(client, "/events", events=events)

        def order(path, **asked):
            answer = post(client, path, **asked)
            return [each["id"] for each in answer["results"]], answer

        for path, asked in (
            ("/rerank", {"candidates": items}),
            ("/recommend", {}),
            ("/recommend", {"cart": items[:1]}),
        ):
            plain, answer = order(path, **asked, user_id="ann", scenario="home", fallback=False)
            assert (answer["arm"], answer["fallback"]) == (holdout, None)
            assert plain == order(path, **asked, user_id="stranger")[0]
            assert plain != order(path, **asked, user_id="ann")[0]
        unseen, _ = order(
            "/recommend", user_id="ann", scenario="home", rules={"exclude_seen": True}
        )
        assert unseen
        assert set(unseen).isdisjoint(items[1:4])
        nobody = order("/recommend", history=items[:2], scenario="home")[1]
        assert (nobody["arm"], nobody["backend"]) == (None, "fusion")
    export(Settings(**settings), tmp_path / "out", print)
    cases = map(json.loads, (tmp_path / "out" / "cases.jsonl").read_text().splitlines())
    held_out = [case for case in cases if case.get("scenario") and case.get("user_id")]
    assert [case["history"] for case in held_out] == [[]] * 4
