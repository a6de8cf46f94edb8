"""A model hub that accepts connections and never answers."""

import socket

import pytest
from huggingface_hub import constants, hf_api

from nextrank.backends.llm.tokenizer import ChatTokenizer
from nextrank.errors import ConfigError
from nextrank.text import hub
from nextrank.text.encoder import DEFAULT_ENCODER, load_encoder
from tests.llm.plain import SMOLLM


@pytest.fixture
def silence(monkeypatch):
    def silence():
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hf_api.api, "endpoint", url)
        monkeypatch.setattr(hub, "PATIENCE_S", 0.1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield silence


def test_what_is_cached_loads(silence):
    cached = load_encoder(DEFAULT_ENCODER, device="cpu"), ChatTokenizer(SMOLLM)
    silence()
    assert hub.hub_is_silent(SMOLLM)
    assert load_encoder(DEFAULT_ENCODER, device="cpu").revision == cached[0].revision
    assert ChatTokenizer(SMOLLM).encode(["tent"]) == cached[1].encode(["tent"])


def test_what_is_not_cached_fails_and_says_why(silence):
    silence()
    with pytest.raises(ConfigError, match="hub does not answer"):
        load_encoder("shop/encoder")
