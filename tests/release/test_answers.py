"""What release 21436d7 answered. The files beside this one are never regenerated."""

import json
import lzma
import shutil
from pathlib import Path

import pytest

from tests.support import shop
from tests.support.answers import scores
from tests.support.server import serve

HERE = Path(__file__).parent
PINNED = json.loads(lzma.decompress((HERE / "answers_21436d7.json.xz").read_bytes()))


def to_rounding(value):
    if isinstance(value, dict):
        return {key: to_rounding(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [to_rounding(entry) for entry in value]
    return pytest.approx(value, rel=1e-3, abs=2e-4) if isinstance(value, float) else value


def corrected(explanation, found):
    """The release credited some items with signals that they lacked, and had no legend."""
    for old, new in zip(explanation["reasons"], found["reasons"], strict=True):
        for signal, lift in old["signals"].items() if old else ():
            if lift > 0 and new["signals"][signal] == 0 and "legend" in found:
                old["signals"][signal] = 0.0
    found.pop("legend", None)


@pytest.mark.parametrize("archive", PINNED["answers"])
def test_every_cpu_backend_answers_as_it_did(archive, tmp_path):
    shutil.unpack_archive(HERE / f"{archive}.tar.xz", tmp_path, filter="data")
    by_backend = PINNED["answers"][archive]
    with serve(bundle=tmp_path / "shop", enabled_backends=list(by_backend)) as client:
        for backend, by_request in by_backend.items():
            for name, expected in by_request.items():
                answer = shop.rerank(client, **PINNED["requests"][name], backend=backend)
                answer["warnings"] = [warning["code"] for warning in answer["warnings"]]
                found = {key: answer.get(key) for key in expected}
                if expected["explanation"]:
                    corrected(expected["explanation"], found["explanation"])
                assert found == to_rounding(expected), (backend, name)


def test_a_format_1_bundle_gives_the_scores_stored_with_it(tmp_path):
    shutil.unpack_archive(HERE / "bundle_v1.tar.xz", tmp_path, filter="data")
    stored = json.loads((tmp_path / "answers.json").read_text())
    with serve(bundle=tmp_path / "shop") as client:
        for backend, expected in stored["scores"].items():
            answer = shop.rerank(client, **stored["request"], backend=backend)
            assert scores(answer) == pytest.approx(expected, rel=1e-3, abs=1e-5), backend
