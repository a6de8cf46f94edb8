"""`Reranker` and `Client`."""

import asyncio
import logging
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import pairwise

import numpy as np
import pytest

from nextrank import Client, Reranker
from nextrank.backends import registry
from nextrank.errors import (
    ConfigError,
    DataError,
    DeadlineError,
    OverloadedError,
    RequestError,
    UnavailableError,
)
from tests.service.bundles import write_bundle
from tests.service.stubs import BODY, Stub, failing, hang, rerank
from tests.support.server import serve

TITLES = {"1": "red tent", "2": "blue pen", "3": "tent peg", "4": "red mug"}
FIELDS = {"history": ["1"], "candidates": ["2", "3", "ghost", "4"], "explain": True}
VARYING = {"ranking_id", "timing_ms"}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_bundle(tmp_path_factory.mktemp("python") / "shop", TITLES)


@pytest.fixture(scope="module")
def tries():
    return []


@pytest.fixture(scope="module")
def http(bundle, tries):
    def full_once(query):
        tries.append(time.monotonic())
        return [1, 2, 3] if len(tries) % 2 == 0 else failing(OverloadedError("Full."))(query)

    stubs = {"busy": Stub(full_once), "hung": Stub(hang)}
    with serve(stubs, api_keys=["key"], bundle=bundle, default_backend="lexical") as http:
        yield http


@pytest.fixture(scope="module", params=["Reranker", "Client"])
def ranker(request, bundle, http):
    local = request.param == "Reranker"
    url = str(http.base_url)
    with Reranker.load(bundle, backends="lexical") if local else Client(url, api_key="key") as made:
        yield made


def stable(answer):
    return answer.model_dump(by_alias=True, exclude_unset=True, exclude=VARYING)


@pytest.mark.parametrize("more", [{}, {"history": []}, {"rules": {"exclude": ["3"]}, "top_n": 2}])
def test_the_answer_is_the_one_that_http_gives(ranker, http, more):
    expected = {k: v for k, v in rerank(http, **FIELDS | more).items() if k not in VARYING}
    assert stable(ranker.rerank(**FIELDS | more)) == expected


def test_it_works_in_threads_and_beside_a_running_event_loop(ranker):
    async def notebook():
        return [ranker.rerank(**FIELDS), await ranker.arerank(**FIELDS)]

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: ranker.rerank(**FIELDS), range(16)))
    assert {answer.results[0].id for answer in answers + asyncio.run(notebook())} == {"3"}


def test_arrays_and_dates_are_taken_as_they_are(ranker):
    history = ({"id": np.int64(1), "time": datetime(2024, 5, 1)},)
    for candidates in np.array([2, 3]), np.array(["2", "3"]), range(2, 4):
        answer = ranker.rerank(history=history, candidates=candidates, time=datetime.now())
        assert ([result.id for result in answer.results], answer.warnings) == (["3", "2"], [])


@pytest.mark.parametrize(
    ("more", "code", "message"),
    [
        ({"topn": 1}, "bad_request", "Did you mean `top_n`"),
        ({"backend": "gone"}, "unknown_backend", "no backend 'gone'"),
        ({"candidates": [object()]}, "bad_request", "cannot be written as JSON"),
    ],
)
def test_a_bad_call_raises_its_cause(ranker, more, code, message):
    with pytest.raises(RequestError, match=message) as raised:
        ranker.rerank(**FIELDS | more)
    assert raised.value.code == code


def test_loading_raises_and_leaves_logging_alone(bundle, tmp_path, monkeypatch):
    handlers = list(logging.getLogger().handlers)
    monkeypatch.setenv("NEXTRANK_MEANT_FOR_THE_SERVICE", "1")
    with pytest.raises(DataError, match="not a bundle"):
        Reranker.load(tmp_path)
    with pytest.raises(ConfigError, match="Did you mean `catalog`"):
        Reranker.load(bundle, catalogue="items.csv")
    with Reranker.load(backends=["passthrough"]) as closed:
        pass
    with pytest.raises(UnavailableError, match="closed"):
        closed.rerank(**BODY)
    assert logging.getLogger().handlers == handlers


def test_a_backend_whose_package_is_missing_says_what_to_install(monkeypatch):
    monkeypatch.setattr(registry, "resolve_name", lambda name: __import__("typesafe_gone"))
    with pytest.raises(ConfigError, match=r"`jev` needs .* `pip install typesafe-gone`"):
        Reranker.load(backends="jev")


def test_a_client_waits_as_long_as_it_is_told(http, tries):
    async def once():
        async with Client(str(http.base_url), api_key="key") as client:
            return await client.arerank(**BODY, backend="busy")

    assert asyncio.run(once()).backend == "busy"
    assert [later - earlier >= 1 for earlier, later in pairwise(tries)] == [True]
    with pytest.raises(OverloadedError):
        Client(str(http.base_url), api_key="key", retries=0).rerank(**BODY, backend="busy")


def test_a_client_names_each_way_of_getting_no_answer(http):
    with pytest.raises(RequestError) as refused:
        Client(str(http.base_url)).rerank(**BODY)
    with pytest.raises(DeadlineError) as late:
        Client(str(http.base_url), api_key="key", timeout_s=0.05).rerank(**BODY, backend="hung")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError) as down:
            Client(f"http://127.0.0.1:{not_listening.getsockname()[1]}", retries=1).rerank(**BODY)
    codes = [each.value.code for each in (refused, late, down)]
    assert codes == ["unauthorized", "timeout", "unreachable"]


def test_a_client_loads_no_models_libraries_and_commands_need_no_sighup():
    script = (
        "import signal, sys; del signal.SIGHUP; from nextrank import Client; "
        "assert 'numpy' not in sys.modules; from nextrank.cli import main; main()"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, "--version"], text=True)
    assert printed.startswith("nextrank ")


def test_a_client_writes_live_state_and_ranks_by_user(tmp_path):
    odd = "../a b?"
    with serve(enabled_backends=["lexical"], state=tmp_path) as http:
        client = Client(str(http.base_url))
        client.send_items([{"id": key, "title": title} for key, title in TITLES.items()])
        event = {"user_id": odd, "item_id": 1, "time": datetime(2024, 5, 1)}
        assert client.send_events([event, event]) == {"accepted": 1, "duplicates": 1}
        assert client.rerank(user_id=odd, candidates=[2, 3]).results[0].id == "3"
        assert [each["id"] for each in client.user(odd)["history"]] == ["1"]
        assert client.delete_item(3) == {"deleted": "3"}
        assert [each.id for each in client.recommend(user_id=odd).results] == ["4", "2"]
        assert client.delete_user(odd) == {"erased": odd}
        assert client.user("..")["user_id"] == ".."
