import pytest
import torch
from torch.backends import python_native

from nextrank.errors import ConfigError
from nextrank.numeric.devices import choose_device


def test_a_gpu_with_an_old_driver_is_never_passed_over_in_silence(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(ConfigError, match="580"):
        choose_device("auto", cpu_will_do=False)
    assert choose_device("cpu", cpu_will_do=False).type == "cpu"
    assert not caplog.text
    assert choose_device("auto").type == "cpu"
    assert "580" in caplog.text


def test_off_the_cpu_nothing_needs_a_c_compiler():
    python_native.triton.enable()
    choose_device("meta")
    assert not python_native.triton.enabled
