"""Chooses the device that training runs on, and makes torch deterministic."""

import torch

from nextrank.numeric.devices import choose_device


def prepare_device(name: str) -> torch.device:
    device = choose_device(name)
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return device
