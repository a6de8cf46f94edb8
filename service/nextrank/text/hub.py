"""Detects a model hub that accepts connections but never answers, which would hang start-up."""

from pathlib import Path

import httpx2
from huggingface_hub import model_info

PATIENCE_S = 5.0


def hub_is_silent(name: str) -> bool:
    """Say whether the hub times out. Ask first, as some of its client's calls have no timeout."""
    if Path(name).is_dir():
        return False
    try:
        model_info(name, timeout=PATIENCE_S)
    except Exception as error:  # any other failure is quick, and the loader describes it
        return isinstance(error, httpx2.TimeoutException)
    return False
