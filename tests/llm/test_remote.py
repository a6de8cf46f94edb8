from threading import Event

import pytest
from numpy.testing import assert_allclose

from nextrank.backends.llm.listwise import Listwise
from nextrank.backends.llm.pointwise import Pointwise
from nextrank.errors import BackendError, DeadlineError, RequestError
from tests.llm.fake_engine import Router, fake_engine
from tests.llm.plain import score, score_remotely, titles

HISTORY = titles(3)
ENGINES = pytest.mark.parametrize("engine", ["vllm", "llama.cpp"])


@pytest.fixture
def server(tiny):
    with fake_engine(tiny()) as server:
        yield server


@pytest.fixture
def remote(make, tiny, server):
    def remote(kind=Pointwise, engine="vllm", path="", **settings):
        settings |= {"tokenizer": tiny(), "engine": engine, "base_url": server.url + path}
        return make(kind, "served-name", **settings)

    return remote


@pytest.mark.parametrize(
    ("kind", "count", "batches"),
    [(Pointwise, 1, [1]), (Pointwise, 70, [1, 64, 5]), (Listwise, 256, [1])],
)
def test_vllm_gives_the_scores_computed_in_process(make, remote, server, kind, count, batches):
    candidates = titles(count, most_words=1)
    got = score_remotely(remote(kind), HISTORY, candidates)
    assert_allclose(got.values, score(make(kind), HISTORY, candidates).values, rtol=1e-3)
    assert [len(call["prompt"]) for call in server.calls] == batches
    assert not any("cache_salt" in call for call in server.calls)


def test_without_the_cache_each_request_has_a_salt_of_its_own(remote, server):
    for _ in range(2):
        score_remotely(remote(), HISTORY, titles(3), cache=False)
    first, same_request, second, _ = (call["cache_salt"] for call in server.calls)
    assert first == same_request != second


@pytest.mark.parametrize("path", ["/", "/v1", "/v1/"])
def test_the_address_may_end_in_v1_and_the_key_is_sent(remote, server, monkeypatch, path):
    monkeypatch.setenv("VLLM_API_KEY", "sesame")
    score_remotely(remote(path=path), HISTORY, ["mug"])
    assert server.calls[0]["authorization"] == "Bearer sesame"


@ENGINES
@pytest.mark.parametrize(
    ("status", "body", "transient"),
    [
        (503, b"private", True),
        (429, b"private", True),
        (401, b"private", False),
        (400, b"private", False),
        (200, b"<html>private", False),
        (200, b'"private"', False),
        (200, b'{"choices": [{"index": 0, "logprobs": {"top_logprobs": [{"0": -1}]}}]}', False),
        (200, b'{"id_slot": 0, "completion_probabilities": [{"top_probs": []}]}', False),
    ],
)
def test_failures_say_whether_to_try_again(remote, server, engine, status, body, transient):
    server.replies.append((status, body))
    with pytest.raises(BackendError) as caught:
        score_remotely(remote(engine=engine), HISTORY, ["mug"])
    assert caught.value.transient == transient
    assert caught.value.retry_after_s == (3 if status == 429 else None)
    assert "private" not in str(caught.value)


@ENGINES
def test_a_reply_past_the_limit_is_dropped(remote, server, engine):
    server.replies.append((200, b" " * 2000))
    with pytest.raises(BackendError, match="max_reply_bytes"):
        score_remotely(remote(engine=engine, max_reply_bytes=1000), HISTORY, ["mug"])


def test_a_server_that_has_gone_is_worth_trying_again(remote, server):
    server.shutdown()
    server.server_close()
    with pytest.raises(BackendError, match="did not answer") as caught:
        score_remotely(remote(), HISTORY, ["mug"])
    assert caught.value.transient


def test_a_prompt_beyond_the_servers_context_names_the_setting(remote, server):
    server.replies.append((400, {"error": {"message": "This model's maximum context length is 9"}}))
    with pytest.raises(RequestError, match="max_prompt_tokens"):
        score_remotely(remote(), HISTORY, ["mug"])


def test_llama_cpp_serving_another_tokenizer_is_caught(remote, server):
    backend = remote(engine="llama.cpp")
    top = [{"id": token, "token": "other", "prob": 0.5} for token in backend.labels.values()]
    server.replies.append((200, {"id_slot": 0, "completion_probabilities": [{"top_probs": top}]}))
    with pytest.raises(BackendError, match="tokenizer"):
        score_remotely(backend, HISTORY, ["mug"])


def test_no_prompt_is_lost_on_a_connection_that_llama_cpps_router_closes(make, tiny):
    with fake_engine(tiny(), Router) as router:
        backend = make(Pointwise, engine="llama.cpp", base_url=router.url)
        top = [{"id": token, "token": text, "prob": 0.5} for text, token in backend.labels.items()]
        answer = {"id_slot": 0, "completion_probabilities": [{"top_probs": top}]}
        router.replies += [(200, answer)] * 3
        assert len(score_remotely(backend, HISTORY, titles(3)).values) == 3
        assert len(router.calls) == 3


def test_nothing_more_is_sent_once_the_caller_has_left(remote, server):
    class LeavesAfterOneCall(Event):
        def is_set(self):
            return bool(server.calls)

    with pytest.raises(DeadlineError):
        score_remotely(remote(), HISTORY, titles(100), abandoned=LeavesAfterOneCall())
    assert len(server.calls) == 1
