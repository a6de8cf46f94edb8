"""Keeps a model hub that accepts connections and never answers from holding up a start."""

from pathlib import Path

import httpx2
from huggingface_hub import model_info

PATIENCE_S = 5.0


def hub_is_silent(name: str) -> bool:
    """Some of the hub client's own calls have no timeout, so this one goes first."""
    if Path(name).is_dir():
        return False
    try:
        model_info(name, timeout=PATIENCE_S)
    except Exception as error:  # any other failure is quick, and the loader describes it
        return isinstance(error, httpx2.TimeoutException)
    return False
