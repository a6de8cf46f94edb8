"""Fallbacks, deadlines, retries and the circuit breaker."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nextrank.backends.base import Scores
from nextrank.engine import fallback
from nextrank.errors import BackendError, RequestError, UnusableAnswerError
from nextrank.telemetry.usage import Usage
from tests.service.stubs import Gated, Stub, failing, hang, metric, post, refusal, rerank
from tests.service.stubs import warnings as warnings_of
from tests.support.answers import ids
from tests.support.server import serve, wait_until

FALLIBLE = {"fallible": True}
BUSY = BackendError("The vendor is busy.", transient=True, usage=Usage(1, 0, 0.5))


def in_turn(*outcomes):
    upcoming = iter(outcomes)

    def behave(query):
        if isinstance(outcome := next(upcoming), Exception):
            raise outcome
        return outcome

    return behave


@pytest.mark.parametrize(
    "behave",
    [
        lambda query: [0.3, np.nan, np.inf],
        lambda query: [0.3, 0.2, -np.inf],
        lambda query: [0.3, 0.2],
        lambda query: Scores(np.zeros(3), per_candidate={"prompts": ["one"]}),
        failing(MemoryError("private title")),
        failing(TimeoutError("private title")),
        failing(UnusableAnswerError("The model refused.")),
    ],
    ids=["nan", "-inf", "too few", "short list", "memory", "timeout", "refusal"],
)
def test_a_bad_answer_gives_a_labelled_fallback_or_a_502(behave):
    with serve({"bad": Stub(behave, fallback="good"), "good": Stub()}) as client:
        rescued, refused = post(client), post(client, fallback=False)
        assert metric(client, "fallbacks_total", backend="bad", reason="error") == 1
    assert (rescued.json()["backend"], ids(rescued.json())) == ("good", ["c", "a", "b"])
    assert rescued.json()["fallback"] == {"from": "bad", "reason": "error"}
    assert refusal(refused)[0] == 502
    assert "private" not in rescued.text + refused.text


def test_running_out_of_memory_fails_one_request_and_spares_the_worker():
    def behave(query):
        if any(item.id == "boom" for item in query.candidates):
            raise MemoryError
        return [1, 2]

    with serve({"stub": Gated(behave, is_open=True)}) as client:
        assert refusal(post(client, candidates=["a", "boom"])) == (502, "backend_failed")
        assert ids(rerank(client, candidates=["a", "b"])) == ["b", "a"]
        assert metric(client, "in_flight") == 0
        assert client.get("/readyz").status_code == 200


def test_a_backends_refusal_of_the_request_is_never_hidden():
    picky = Stub(failing(RequestError("Too long.", code="input_too_long")), FALLIBLE)
    with serve({"picky": picky}) as client:
        assert {refusal(post(client)) for _ in range(7)} == {(422, "input_too_long")}


def test_fallbacks_chain_and_the_label_names_the_first_failure():
    stubs = {
        "first": Stub(failing(BackendError("First.", code="first")), fallback="second"),
        "second": Stub(failing(BackendError("Second.")), fallback="third"),
        "third": Stub(in_turn([1, 2, 3], BackendError("Third."))),
    }
    with serve(stubs) as client:
        answer = rerank(client)
        assert (answer["backend"], answer["fallback"]["from"]) == ("third", "first")
        assert refusal(post(client)) == (502, "first")


@pytest.mark.parametrize(
    ("others", "settings", "expected"),
    [
        (["semantic", "fusion"], {}, "fusion"),
        (["semantic"], {}, "semantic"),
        ([], {}, "lexical"),
        (["fusion"], {"fallback": False}, None),
    ],
)
def test_fallible_backends_get_the_best_loaded_fallback(others, settings, expected):
    stubs = {"vendor": Stub(None, FALLIBLE, **settings)} | {name: Stub() for name in others}
    with serve(stubs) as client:
        fallbacks = [each["fallback"] for each in client.get("/backends").json()["backends"]]
    assert fallbacks[0] == expected
    assert not any(fallbacks[1:])


def test_the_deadline_comes_from_the_request_then_the_backend_then_the_service():
    with serve({"own": Stub(hang, deadline_ms=20), "bare": Stub(hang)}, deadline_ms=30) as client:
        assert "within 10 ms" in post(client, deadline_ms=10).json()["detail"]
        assert "within 20 ms" in post(client).json()["detail"]
        assert "within 30 ms" in post(client, backend="bare").json()["detail"]
        assert refusal(post(client)) == (504, "deadline")
        assert metric(client, "in_flight") == 0


def test_a_late_fallback_says_so_and_a_stuck_one_is_given_up(monkeypatch):
    stubs = {"a": Stub(hang, fallback="good"), "b": Stub(hang, fallback="stuck")}
    with serve(stubs | {"good": Stub(), "stuck": Stub(hang)}) as client:
        assert "late" in warnings_of(rerank(client, deadline_ms=0.001))
        assert not stubs["a"].queries
        monkeypatch.setattr(fallback, "GRACE_S", 0.05)
        assert refusal(post(client, backend="b", deadline_ms=10)) == (504, "deadline")


def test_a_crowd_behind_a_hung_backend_all_get_the_fallback(monkeypatch):
    monkeypatch.setattr(fallback, "GRACE_S", 60)  # the callers share this process's GIL
    stubs = {"hung": Stub(hang, fallback="good"), "good": Gated(is_open=True)}
    with serve(stubs) as client, ThreadPoolExecutor(200) as pool:
        answers = list(pool.map(lambda _: rerank(client, deadline_ms=200), range(200)))
    assert {(each["backend"], each["fallback"]["reason"]) for each in answers} == {
        ("good", "deadline")
    }


def test_transient_failures_are_retried_and_all_attempts_are_billed():
    later = BackendError("Slow down.", transient=True, retry_after_s=0.1)
    success = Scores(np.arange(3.0), usage=Usage(10, 2, 1.0))
    with serve({"vendor": Stub(in_turn(BUSY, later, success), retry_wait_s=0.001)}) as client:
        answer = rerank(client)
        assert metric(client, "retries_total", backend="vendor") == 2
        assert metric(client, "tokens_total", direction="input") == 11
        assert metric(client, "tokens_total", direction="output") == 2
        assert metric(client, "cost_usd_total", backend="vendor") == 1.5
    assert answer["usage"] == {"input_tokens": 11, "output_tokens": 2, "cost_usd": 1.5}
    timing = answer["timing_ms"]
    assert timing["retries"] >= 95  # timers have a resolution of a millisecond
    assert timing["total"] >= timing["retries"] + timing["backend"]


@pytest.mark.parametrize(
    ("error", "fields", "attempts"),
    [
        (BUSY, {}, 6),
        (BackendError("No quota."), {}, 1),
        (BackendError("Tomorrow.", transient=True, retry_after_s=86_400), {}, 1),
        (BackendError("Soon.", transient=True, retry_after_s=50), {"deadline_ms": 40_000}, 1),
    ],
)
def test_retries_stop_where_they_cannot_help(error, fields, attempts):
    vendor = Stub(failing(error), retry_wait_s=0.001)
    with serve({"vendor": vendor}) as client:
        response = post(client, **fields)
    assert (refusal(response)[0], len(vendor.queries)) == (502, attempts)
    assert response.json().get("usage", {}).get("cost_usd") == (3 if error.usage else None)


def test_one_failed_permutation_cancels_the_others_and_keeps_their_bill():
    upcoming = iter([lambda query: Scores(np.zeros(3), usage=Usage(5, 0)), hang, failing(BUSY)])
    settings = {"permutations": 3, "max_attempts": 1, "fallback": "passthrough"}
    vendor = Stub(lambda query: next(upcoming)(query), {"order_sensitive": True}, **settings)
    with serve({"vendor": vendor}) as client:
        answer = rerank(client)
    assert (answer["fallback"]["reason"], answer["usage"]["input_tokens"]) == ("error", 6)


def test_the_breaker_opens_after_five_failures_in_a_row():
    down, refused = BackendError("Down."), UnusableAnswerError("Refused.")
    vendor = Stub(
        in_turn(*[down] * 4, [1, 2, 3], *[down] * 4, refused, *[down] * 5),
        FALLIBLE,
        fallback="passthrough",
        breaker_cooldown_s=3600,
    )
    with serve({"vendor": vendor}) as client:
        for _ in range(15):
            assert metric(client, "breaker_open") == 0
            rerank(client)
        assert metric(client, "breaker_open", backend="vendor") == 1
        assert rerank(client)["fallback"]["reason"] == "circuit_open"
        assert refusal(post(client, fallback=False)) == (503, "circuit_open")
    assert len(vendor.queries) == 15


def test_the_breaker_closes_when_a_trial_succeeds():
    down = BackendError("Down.")
    vendor = Stub(in_turn(down, down, [1, 2, 3]), breaker_failures=1, breaker_cooldown_s=0.05)
    with serve({"vendor": vendor}) as client:
        wait_until(lambda: post(client).status_code == 200)
        assert (len(vendor.queries), metric(client, "breaker_open")) == (3, 0)
