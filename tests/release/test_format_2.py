"""A format 2 bundle, trained on cases, and its answers. The archive is never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import shop
from tests.support.answers import scores
from tests.support.server import serve


def test_a_format_2_bundle_gives_the_scores_stored_with_it(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("bundle_v2.tar.xz"), tmp_path, filter="data")
    stored = json.loads((tmp_path / "answers.json").read_text())
    backends = sorted({each["request"]["backend"] for each in stored})
    with serve(bundle=tmp_path / "market", enabled_backends=backends) as client:
        for each in stored:
            answer = shop.rerank(client, **each["request"])
            assert scores(answer) == {
                name: score and pytest.approx(score, rel=1e-3, abs=1e-6)
                for name, score in each["scores"].items()
            }
