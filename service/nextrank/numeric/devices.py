"""Chooses where PyTorch runs, for training, embedding and language models alike."""

import logging

import torch
from torch.backends import python_native

from nextrank.errors import ConfigError

log = logging.getLogger(__name__)

UNUSABLE_GPU = (
    "This machine has an NVIDIA GPU that PyTorch cannot use. The usual cause is an old driver: "
    "PyTorch's default build needs release 580 or newer, and `nvidia-smi` shows yours."
)


def choose_device(name: str, *, cpu_will_do: bool = True) -> torch.device:
    """Return the named device. `auto` takes a working GPU, and warns or raises at a broken one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and torch.cuda.device_count():  # counting needs no matching driver
            if not cpu_will_do:
                raise ConfigError(f'{UNUSABLE_GPU} Update it, or set `device = "cpu"`.')
            log.warning("%s Running on the CPU.", UNUSABLE_GPU)
    try:
        device = torch.empty(1, device=name).device
    except Exception as error:  # a CPU-only build asserts, and other errors vary by device
        reason = str(error).partition("\n")[0]
        raise ConfigError(f"`device` {name!r} cannot be used: {reason}") from error
    if device.type != "cpu":
        # PyTorch hands some products to Triton, which compiles on first use with a C compiler.
        python_native.triton.disable()  # type: ignore[attr-defined]
    return device


def describe(device: torch.device) -> str:
    name = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    return f"{device}{name}, PyTorch {torch.__version__}"
