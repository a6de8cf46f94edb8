"""Loads a sentence encoder from the hub or a folder."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

from nextrank.arrays import Floats
from nextrank.errors import ConfigError
from nextrank.schema.items import ItemText
from nextrank.text.bert_int8 import Int8Bert, is_mean_pooled_bert

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCE_CHARS = 300


@dataclass(frozen=True)
class Encoder:
    name: str
    revision: str | None
    embed: Callable[[Sequence[str]], Floats]  # to unit vectors

    def embed_items(self, texts: Sequence[ItemText]) -> Floats:
        return self.embed([sentence(text) for text in texts])


def sentence(text: ItemText) -> str:
    """What stands for an item. The description costs more time than it adds quality."""
    parts = [text.title.strip() or text.description.strip(), *text.categories[-3:]]
    return (". ".join(filter(None, parts)) or text.main_category)[:SENTENCE_CHARS]


def load_encoder(name: str, revision: str | None = None, device: str = "auto") -> Encoder:
    try:
        if Path(name).is_dir():
            folder = Path(name).resolve()
            return Encoder(str(folder), None, _load(folder, device))
        patterns = ["*.json", "*.txt", "*.model", "*.safetensors"]
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
        return Encoder(name, folder.name, _load(folder, device))
    except Exception as error:  # the hub and the loaders have no common error class
        raise ConfigError(
            f"The encoder {name!r} could not be loaded on the device {device!r}: {error}\n"
            "An encoder is a hub name or a folder, with safetensors weights."
        ) from error


def _load(folder: Path, device: str) -> Callable[[Sequence[str]], Floats]:
    if not _wants_gpu(device) and is_mean_pooled_bert(folder):
        return Int8Bert(folder)

    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device=None if device == "auto" else device)
    return lambda texts: np.asarray(model.encode(list(texts), normalize_embeddings=True), "f")


def _wants_gpu(device: str) -> bool:
    if device != "auto":
        return device != "cpu"
    if not shutil.which(
        "nvidia-smi"
    ):  # spares a CPU machine the seconds that importing torch takes
        return False
    import torch

    return torch.cuda.is_available()
