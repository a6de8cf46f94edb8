"""Loads a sentence encoder from the hub or a folder."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError

from nextrank.errors import ConfigError
from nextrank.numeric.arrays import Floats
from nextrank.schema.items import ItemText
from nextrank.text.bert_int8 import Int8Bert, is_mean_pooled_bert
from nextrank.text.hub import hub_is_silent

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCE_CHARS = 300
FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]


@dataclass(frozen=True)
class Encoder:
    name: str
    revision: str | None
    embed: Callable[[Sequence[str]], Floats]  # to unit vectors

    def embed_items(self, texts: Sequence[ItemText]) -> Floats:
        return self.embed([sentence(text) for text in texts])


def sentence(text: ItemText) -> str:
    """Return the text to embed. The description, slow for little gain, is used only if untitled."""
    parts = [text.title.strip() or text.description.strip(), *text.categories[-3:]]
    return (". ".join(filter(None, parts)) or text.main_category)[:SENTENCE_CHARS]


def load_encoder(name: str, revision: str | None = None, device: str = "auto") -> Encoder:
    try:
        if Path(name).is_dir():
            folder = Path(name).resolve()
            return Encoder(str(folder), None, _load(folder, device))
        folder = Path(_snapshot(name, revision))
        return Encoder(name, folder.name, _load(folder, device))
    except Exception as error:  # the hub and the loaders have no common error class
        raise ConfigError(
            f"The encoder {name!r} could not be loaded on the device {device!r}: {error}\n"
            "An encoder is a hub name or a folder, with safetensors weights."
        ) from error


def _snapshot(name: str, revision: str | None) -> str:
    """Return the encoder's folder. The hub is asked only if the encoder is not cached."""
    try:
        return snapshot_download(
            name, revision=revision, allow_patterns=FILES, local_files_only=True
        )
    except LocalEntryNotFoundError:
        if hub_is_silent(name):
            raise TimeoutError("it is not cached, and the model hub does not answer") from None
        return snapshot_download(name, revision=revision, allow_patterns=FILES)


def _load(folder: Path, device: str) -> Callable[[Sequence[str]], Floats]:
    device = _resolved(device)
    if device == "cpu" and is_mean_pooled_bert(folder):
        return Int8Bert(folder)

    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device=device, local_files_only=True)
    return lambda texts: np.asarray(model.encode(list(texts), normalize_embeddings=True), "f")


def _resolved(device: str) -> str:
    """Choose the device. A CPU machine skips importing torch, which is slow and may be absent."""
    may_have_gpu = shutil.which("nvidia-smi") and find_spec("torch")
    if device == "cpu" or (device == "auto" and not may_have_gpu):
        return "cpu"
    from nextrank.numeric.devices import choose_device

    return str(choose_device(device))
