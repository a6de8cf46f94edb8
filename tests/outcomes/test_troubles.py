import shutil
import time

from nextrank.api import troubles
from nextrank.backends.passthrough import Passthrough
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.bundle.manifest import Verdict
from nextrank.errors import BackendError
from nextrank.training.retraining.records import recording
from tests.outcomes.traffic import DAY, PLAIN, post, wait_for_sums
from tests.support.server import serve, wait_until


def problems(client):
    return {each["code"]: each["message"] for each in client.get("/problems").json()["problems"]}


def test_without_state_the_routes_say_so():
    with serve(**PLAIN) as client:
        assert list(problems(client)) == ["no_state"]
        refused = [client.get("/stats"), client.get("/tests"), client.put("/scenarios/a", json={})]
        assert {(each.status_code, each.json()["code"]) for each in refused} == {(404, "no_state")}


def test_a_feed_that_stops_or_names_no_ranking_is_named_until_it_is_mended(tmp_path):
    with serve(state=str(tmp_path), **PLAIN) as client:
        assert client.get("/problems").json() == {
            "problems": [],
            "has_rankings": False,
            "has_events": False,
        }
        asked = {"candidates": ["a"], "history": [], "user_id": "u"}
        event, then = {"user_id": "u", "item_id": "a"}, time.time() - 3 * 3600
        post(client, "/rerank", **asked, time=then)
        post(client, "/events", events=[event | {"time": then + n} for n in range(1, 21)])
        wait_for_sums(client, 1, 20)
        assert list(problems(client)) == ["few_ranking_ids"]  # three quiet hours are only a night
        answers = [post(client, "/rerank", **asked) for _ in range(200)]
        wait_for_sums(client, 201)
        assert "the newest is from 2 hours ago" in problems(client)["events_stopped"]
        named = [
            event | {"user_id": f"u{n}", "ranking_id": a["ranking_id"]}
            for n, a in enumerate(answers)
        ]
        post(client, "/events", events=named)
        wait_for_sums(client, 201, 220)
        assert problems(client) == {}


def test_failures_are_a_problem_and_new_visitors_are_none(tmp_path):
    class Broken(Passthrough):
        async def score(self, query):
            raise BackendError("It is down.")

    ready = {"broken": Broken(BackendSettings(fallback="passthrough"), Resources())}
    scenarios = {"home": {"backend": "broken"}, "new": {"backend": "lexical"}}
    with serve(ready, state=str(tmp_path), scenarios=scenarios) as client:
        for name in scenarios:
            asked = {"candidates": [{"id": "a", "title": "tea"}], "history": [], "scenario": name}
            assert post(client, "/rerank", **asked)["fallback"]
        total = wait_for_sums(client, 2)["total"]
        assert (total["fallbacks"], total["without_history"]) == (2, 1)
        [problem] = client.get("/problems").json()["problems"]
        assert "A fallback answered 100% of the rankings in home" in problem["message"]


def test_a_store_that_is_down(redis_server):
    with serve(state=redis_server.url, **PLAIN) as client:
        redis_server.kill()
        try:
            wait_until(lambda: list(problems(client)) == ["store_down"])
            assert client.get("/stats").status_code == 503
            assert client.get("/metrics").status_code == 200
            assert client.put("/scenarios/a", json={}).json()["code"] == "store_unavailable"
        finally:
            redis_server.start()
        wait_until(lambda: not problems(client))
        assert client.get("/scenarios/a").status_code == 404


def test_a_stale_model_and_a_retrain_that_shipped_nothing(market_bundle, tmp_path, monkeypatch):
    bundle = shutil.copytree(market_bundle, tmp_path / "bundle")
    with serve(bundle=bundle, state=str(tmp_path / "state"), **PLAIN) as client:
        assert problems(client) == {}
        with recording(bundle) as run:
            run.outcome, run.gate = "refused", Verdict(outcome="refused", reasons=["It is worse."])
        assert problems(client)["retrain_refused"].endswith("It is worse.")
        with recording(bundle) as run:
            run.outcome, run.error = "failed", "The disk is full."
        monkeypatch.setattr(troubles, "now", lambda: time.time() + 9 * DAY)
        found = problems(client)
        assert list(found) == ["model_stale", "retrain_failed"]
        assert "trained 9 days ago" in found["model_stale"]
