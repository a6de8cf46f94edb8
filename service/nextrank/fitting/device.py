"""Where training runs."""

import torch

from nextrank.errors import ConfigError


def prepare_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.empty(1, device=name).device
    except (RuntimeError, AssertionError) as error:  # a CPU build asserts on "cuda"
        raise ConfigError(f"--device {name} cannot be used: {error}") from error
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return device
