"""Where settings come from, which backends they turn on, and what stops start-up."""

import os
import re
from pathlib import Path

import pytest

from nextrank.backends.settings import BackendSettings
from nextrank.engine.selection import select
from nextrank.errors import ConfigError
from nextrank.settings import Settings, api_keys, load_settings
from tests.service.stubs import Stub
from tests.support.server import serve

ALWAYS = {"passthrough", "lexical"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("NEXTRANK_")]:
        monkeypatch.delenv(name)

    def load(toml="", env=None, **flags):
        (tmp_path / "nextrank.toml").write_text(toml)
        for name, value in (env or {}).items():
            monkeypatch.setenv(name, value)
        return load_settings({"config": tmp_path / "nextrank.toml", **flags})

    return load


def test_flags_beat_variables_which_beat_the_file(load):
    toml = "port = 1\nworkers = 1\nmax_history = 1\ndevice = 'cpu'"
    env = {"NEXTRANK_PORT": "2", "NEXTRANK_WORKERS": "2", "NEXTRANK_DEVICE": ""}
    settings = load(toml, env, port=3, workers=None)
    assert (settings.port, settings.workers, settings.max_history) == (3, 2, 1)
    assert settings.device == "cpu"


def test_the_file_can_be_named_by_a_variable_and_its_paths_start_beside_it(load, tmp_path):
    other = tmp_path / "etc" / "other.toml"
    other.parent.mkdir()
    other.write_bytes("bundle = 'shop'\r\ncatalog = '/data/items.csv'\r\n".encode("utf-8-sig"))
    settings = load(env={"NEXTRANK_CONFIG": str(other)}, config=None)
    assert (settings.bundle, settings.catalog) == (other.parent / "shop", Path("/data/items.csv"))


def test_a_log_level_may_be_in_capitals(load):
    assert load(env={"NEXTRANK_LOG_LEVEL": "WARNING"}).log_level == "warning"


def test_keys_are_split_on_commas(monkeypatch):
    monkeypatch.setenv("NEXTRANK_API_KEYS", " one, two,,\n")
    assert api_keys() == ["one", "two"]


def test_the_variables_that_kubernetes_adds_for_a_service_are_ignored(load):
    links = {
        "NEXTRANK_PORT": "tcp://10.0.0.1:80",
        "NEXTRANK_PORT_80_TCP_ADDR": "10.0.0.1",
        "NEXTRANK_SERVICE_HOST": "10.0.0.1",
        "NEXTRANK_VLLM_SERVICE_PORT_HTTP": "8000",
    }
    assert load(env=links) == Settings()


@pytest.mark.parametrize(
    ("toml", "env", "message"),
    [
        ("max_candidate = 5", {}, "Unknown setting `max_candidate`. Did you mean `max_candidates`"),
        (
            "",
            {"NEXTRANK_API_KEY": "secret"},
            "`NEXTRANK_API_KEY`. Did you mean `NEXTRANK_API_KEYS`",
        ),
        ("", {"NEXTRANK_WORKERS": "secret"}, "Bad setting `workers`"),
        ("deadline_ms = nan", {}, "Bad setting `deadline_ms`"),
        ("api_keys = ['secret']", {}, "set NEXTRANK_API_KEYS"),
        ("port = ", {}, "line 1"),
        ("[backends.lexical]\nfalback = 'x'", {}, "`backends.lexical.falback`. Did you mean"),
        ("[backends.lexical]\napi_key = 'secret'", {}, "`backends.lexical.api_key`"),
        ("[backends.lexical]\nfallback = true", {}, "lexical.fallback`: it takes a backend's name"),
        ("[backends.lexical]\nshortlist = { sise = 2 }", {}, "sise`. Did you mean `size`"),
        ("[[backends]]\nname = 'jev'", {}, "write `[backends.NAME]`"),
        ("OPENAI_API_KEY = 'secret'", {}, "and set OPENAI_API_KEY"),
        ("encoder = 'none'", {}, "leave `semantic` out of --backends"),
        ("", {"NEXTRANK_BACKENDS": "fusoin"}, "`fusoin` in the backends to load. Did you mean"),
        (
            "[backends.lexical]\nshortlist = { size = 2 }",
            {},
            "`backends.lexical.shortlist.backend`",
        ),
        ("[backends.mine]\nconcurrency = 1", {}, "`backends.mine.type` must be one of"),
        ("[backends.lexical]\nfallback = 'nope'", {}, "`nope` in `backends.lexical.fallback`"),
        ("[backends.lexical]\ntie_break = 'lexical'", {}, "cycle: lexical -> lexical"),
        ("default_backend = 'lexicl'", {}, "`lexicl` in `default_backend`. Did you mean"),
        ("", {"NEXTRANK_BACKENDS": "lexical,pointwise"}, "pointwise needs a model: pass --llm"),
    ],
)
def test_a_mistake_is_named_without_its_value(load, toml, env, message):
    with pytest.raises(ConfigError, match=re.escape(message)) as raised:
        select(load(toml + "\n", {"NEXTRANK_BACKENDS": "", **env}), [], {})
    assert "secret" not in str(raised.value).replace("is a secret", "")


def test_without_a_list_the_bundle_and_the_file_decide(load):
    bare = select(load(), [], {})
    assert (bare.default, set(bare.specs)) == ("semantic", ALWAYS | {"semantic"})
    full = select(load("[backends.gpt-6-luna]", llm="some/model"), ["popularity", "fusion"], {})
    added = {"fusion", "popularity", "gpt-6-luna", "pointwise", "listwise"}
    added |= {"buy-again", "recent", "trending"}
    assert (full.default, set(full.specs)) == ("fusion", set(bare.specs) | added)
    assert full.specs["listwise"].settings.model == "some/model"
    assert full.specs["gpt-6-luna"].type_name == "gpt"


def test_a_list_loads_only_what_it_names_and_what_they_need(load):
    toml = """
        default_backend = "decisions"
        [backends.decisions]
        [backends.jev]
        shortlist = { backend = "words", size = 20 }
        [backends.words]
        type = "lexical"
    """
    chosen = select(load(toml, backends="jev, lexical"), ["fusion"], {})
    assert (chosen.default, set(chosen.specs)) == ("jev", ALWAYS | {"jev", "words"})


def test_a_language_model_in_this_process_needs_one_worker(load):
    with pytest.raises(ConfigError, match="--workers 1"):
        select(load(llm="some/model", backends="pointwise", workers=2), [], {})
    remote = "[backends.pointwise]\nengine = 'vllm'\nbase_url = 'http://127.0.0.1:1'"
    chosen = select(load(remote, llm="some/model", backends="pointwise", workers=2), [], {})
    assert chosen.default == "pointwise"


def test_a_cycle_through_a_default_fallback_stops_start_up():
    stubs = {"vendor": Stub(traits={"fallible": True}), "fusion": Stub(tie_break="vendor")}
    with pytest.raises(ConfigError, match="cycle"), serve(stubs):
        pass


def test_backends_describes_what_is_on():
    traits = {"fallible": True, "max_candidates": 26, "order_sensitive": True}
    vendor = Stub(None, traits, shortlist={"backend": "lexical", "size": 20})
    with serve({"vendor": vendor}, max_history=7, deadline_ms=150) as client:
        described = client.get("/backends").json()
    assert (described["default"], described["bundle"]) == ("vendor", None)
    assert described["limits"] == {
        "max_candidates": 5000,
        "max_history": 7,
        "max_body_bytes": 2**23,
    }
    assert described["backends"][0] == {
        "name": "vendor",
        "type": "stub",
        "model": "stub-1",
        "score_type": "score",
        "needs": "nothing",
        "needs_history": True,
        "bundle": None,
        "reads_order": False,
        "reads_times": False,
        "attributes": [],
        "event_types": [],
        "order_sensitive": True,
        "max_candidates": 26,
        "fallback": "lexical",
        "shortlist": {"backend": "lexical", "size": 20},
        "tie_break": None,
        "permutations": 1,
        "deadline_ms": 150,
    }


def test_every_setting_is_documented():
    docs = Path(__file__).parents[2] / "docs"
    page = "".join(path.read_text() for path in docs.glob("*.md"))
    names = [*Settings.model_fields, *BackendSettings.model_fields]
    assert [name for name in names if f"`{name}`" not in page] == []
