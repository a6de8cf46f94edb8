"""Against a real llama-server, if there is one on PATH."""

import re
import shutil

import pytest
from numpy.testing import assert_allclose

from nextrank.backends.llm.listwise import Listwise
from nextrank.backends.llm.pointwise import Pointwise
from nextrank.errors import RequestError
from tests.llm.plain import score, score_remotely, titles

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server")

FLOAT32 = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
HISTORY = titles(6, seed=3)


@pytest.fixture(scope="module")
def server(tiny, tmp_path_factory):
    from tests.llm.llama_server import llama_server

    options = ["--threads", "1", "--parallel", "2", "--ctx-size", "8192", "--metrics", *FLOAT32]
    with llama_server(
        tiny(), tmp_path_factory.mktemp("llama"), "-m", "model.gguf", *options
    ) as client:
        yield client


@pytest.fixture
def remote(make, server):
    return lambda kind: make(kind, engine="llama.cpp", base_url=str(server.base_url))


@pytest.mark.parametrize(("kind", "count"), [(Pointwise, 20), (Listwise, 200)])
def test_scores_agree_with_those_in_process(make, remote, kind, count):
    candidates = titles(count, most_words=2)
    expected = score(make(kind), HISTORY, candidates)
    got = score_remotely(remote(kind), HISTORY, candidates)
    assert_allclose(got.values, expected.values, rtol=1e-3)
    assert got.usage == expected.usage


def test_the_server_reads_the_history_once_and_again_only_without_the_cache(remote, server):
    def read_so_far():
        return float(
            re.search(r"\nllamacpp:prompt_tokens_total (\S+)", server.get("/metrics").text)[1]
        )

    def tokens_read(**options):
        before = read_so_far()
        scores = score_remotely(remote(Pointwise), titles(10, seed=4), titles(5), **options)
        return (read_so_far() - before) / scores.usage.input_tokens

    assert tokens_read() <= 1
    assert tokens_read() < 0.6
    assert 0.9 < tokens_read(cache=False) <= 1


def test_a_router_is_told_which_model_to_run(make, tiny, tmp_path):
    from tests.llm.llama_server import llama_server

    with llama_server(tiny(), tmp_path, "--models-dir", ".", "--threads", "1", *FLOAT32) as router:
        settings = {"tokenizer": tiny(), "engine": "llama.cpp", "base_url": str(router.base_url)}
        got = score_remotely(make(Pointwise, "model", **settings), HISTORY, titles(3))
    assert_allclose(got.values, score(make(Pointwise), HISTORY, titles(3)).values, rtol=1e-3)


def test_a_prompt_beyond_the_servers_context_names_the_setting(remote):
    with pytest.raises(RequestError, match="max_prompt_tokens"):
        score_remotely(remote(Listwise), HISTORY, titles(200, most_words=20))
