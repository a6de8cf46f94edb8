import json
import shutil

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from nextrank.errors import ConfigError
from nextrank.text.bert_int8 import Int8Bert
from nextrank.text.encoder import DEFAULT_ENCODER, load_encoder
from tests.support.shop import TITLES

TEXTS = [*list(TITLES.values())[::4], "USB hub", "cable " * 300, "野营帐篷"]


@pytest.fixture(scope="module")
def encoder():
    return load_encoder(DEFAULT_ENCODER, device="cpu")


@pytest.fixture(scope="module")
def folder(encoder):
    return snapshot_download(encoder.name, revision=encoder.revision, allow_patterns="*.json")


def test_eight_bits_agree_with_sentence_transformers(encoder, folder):
    from sentence_transformers import SentenceTransformer

    plain = SentenceTransformer(folder, device="cpu").encode(TEXTS)
    assert isinstance(encoder.embed, Int8Bert)
    assert np.vecdot(encoder.embed(TEXTS), plain).min() > 0.97


def test_an_embedding_does_not_depend_on_its_neighbours(encoder):
    alone = encoder.embed(["USB hub"])[0]
    np.testing.assert_array_equal(encoder.embed(TEXTS)[TEXTS.index("USB hub")], alone)


def test_another_kind_of_model_runs_on_sentence_transformers(encoder, folder, tmp_path):
    pooling = shutil.copytree(folder, tmp_path / "model") / "1_Pooling" / "config.json"
    changes = {"pooling_mode_mean_tokens": False, "pooling_mode_cls_token": True}
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | changes))
    other = load_encoder(str(tmp_path / "model"), device="cpu")
    tent, stove, guitar = other.embed(["camping tent", "camping stove", "electric guitar"])
    assert not isinstance(other.embed, Int8Bert)
    assert tent @ tent == pytest.approx(1, abs=1e-5)
    assert tent @ stove > tent @ guitar


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ConfigError, match=f"encoder '{tmp_path}' could not be loaded"):
        load_encoder(str(tmp_path))
