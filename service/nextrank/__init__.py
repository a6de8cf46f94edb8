"""Reranks recommendations. Its interface is `train`, `retrain`, `Reranker` and `Client`."""

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING

# ONNX Runtime reports to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Client", "Reranker", "retrain", "train"]
_MODULES = {"Client": "client", "Reranker": "reranker", "retrain": "trainer", "train": "trainer"}

if TYPE_CHECKING:
    from nextrank.client import Client
    from nextrank.reranker import Reranker
    from nextrank.trainer import retrain, train
else:

    def __getattr__(name: str) -> object:
        """Each is imported on first use, so that a `Client` never loads a model's libraries."""
        if name not in _MODULES:
            raise AttributeError(f"module 'nextrank' has no attribute {name!r}")
        return resolve_name(f"nextrank.{_MODULES[name]}:{name}")
