"""`nextrank check --device`, on the CPU."""

import pytest
import torch
from huggingface_hub import constants
from typer.testing import CliRunner

from nextrank.backends.llm.model import LabelHead
from nextrank.cli import app
from nextrank.selftest import checks

PATHS = ["train tuned", "train paper", "embed", "pointwise", "listwise"]


@pytest.fixture(autouse=True)
def nothing_to_download(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))


def check(*flags):
    return CliRunner().invoke(app, ["check", *flags])


def test_every_path_runs_and_agrees():
    result = check("--device", "cpu")
    first, *lines, last = result.stdout.splitlines()
    assert first.startswith("cpu, PyTorch")
    assert [line[:20].split() for line in lines] == [["ok", *path.split()] for path in PATHS]
    assert (last, result.exit_code) == ("5 of 5 checks work.", 0)


def test_a_crash_or_a_wrong_answer_fails_its_own_check_only(monkeypatch):
    def crash(*arguments, **options):
        raise RuntimeError("no kernel image")

    def wrong_in_bfloat16(head, hidden):
        return forward(head, -hidden if hidden.dtype == torch.bfloat16 else hidden)

    forward = LabelHead.forward
    monkeypatch.setattr(checks, "train_shop", crash)
    monkeypatch.setattr(LabelHead, "forward", wrong_in_bfloat16)
    result = check("--device", "cpu")
    assert result.stdout.count("RuntimeError: no kernel image") == 2
    assert result.stdout.count("In bfloat16, scores differ") == 2
    assert (result.stdout.splitlines()[-1], result.exit_code) == ("1 of 5 checks work.", 1)


def test_a_device_that_is_not_there_is_named():
    assert "'cuda:99' cannot be used" in str(check("--device", "cuda:99").exception)
