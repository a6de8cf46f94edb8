"""Compiles everything ahead of its first use, by loading a tiny made-up bundle.

It needs neither PyTorch nor a download, so it also runs in the slim image.
"""

import tempfile
from pathlib import Path

import numpy as np

from nextrank.bundle import Manifest
from nextrank.bundle.users import USERS, write_users
from nextrank.bundle.writing import BundleWriter
from nextrank.features import encoding
from nextrank.features.group import Past
from nextrank.features.layout import Layout
from nextrank.features.signals import fit_groups
from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Arrays, Floats
from nextrank.reranker import Reranker
from nextrank.schema.events import EventLog
from nextrank.schema.sequences import Sequences
from nextrank.schema.stored_items import StoredItems
from nextrank.text.terms import blank_terms

IDS = ["a", "b"]
WIDTH = 2


def compile_everything() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_bundle(BundleWriter(Path(folder), Path(folder)))
        Reranker.load(folder, enabled_backends=["fusion", "sasrec"]).close()


def _write_bundle(bundle: BundleWriter) -> None:
    """Write a bundle whose arrays have a trained bundle's types, but meaningless values."""
    log = EventLog(["user"], IDS, Sequences(np.array([0, 2]), np.arange(2)), np.arange(2.0))
    sasrec, embeddings, terms = _sasrec_weights(), _ones(2, 0), blank_terms(2)
    layout = Layout(text_window=2, features=["popularity.all"])
    blank, model = encoding.blank(layout.attributes, 3), SASRecModel(sasrec)
    layout.groups, tables = fit_groups(
        Past(layout, log.events, 2, embeddings, terms, blank, blank, blank, model)
    )
    network: Arrays = {f"{name}.weight": _ones(1, 1) for name in ("hidden", "list", "deep")}
    for name in ("low", "high", "average", "direct", "output", "new_item_lift", "repeat_chance"):
        network[name] = _ones(1)
    network |= {name: _ones(1) for name in ("hidden.bias", "deep.bias", "deep.output")}

    bundle.items(StoredItems.pack(IDS, {}))
    bundle.arrays("text", {"terms": terms, "embeddings": embeddings})
    arrays = {"popularity": {"items": _ones(2, 1)}, "sasrec": sasrec, "fusion": network}
    for name, named in (arrays | {"signals": tables}).items():
        bundle.arrays(name, named)
    write_users(bundle.folder / USERS, log)
    texts = dict.fromkeys(("name", "recipe", "holdout", "repeats", "fingerprint"), "made-up")
    described = {"models": list(arrays), "fusion": layout.model_dump(), "encoder": None}
    bundle.finish(Manifest.model_validate({**texts, **described, "settings": {}, "metrics": {}}))


def _sasrec_weights() -> Arrays:
    weights: Arrays = {"items": _ones(2, WIDTH), "positions": _ones(2, WIDTH)}
    for name in ("input_scale", "input_shift", "output_scale", "output_shift", "from_text.bias"):
        weights[name] = _ones(WIDTH)
    for name, outputs in {
        "qkv": 3 * WIDTH,
        "mix": WIDTH,
        "expand": WIDTH,
        "contract": WIDTH,
    }.items():
        weights |= {f"0.{name}.weight": _ones(WIDTH, outputs), f"0.{name}.bias": _ones(outputs)}
    return weights | {"from_text.weight": _ones(0, WIDTH), "0.bias": _ones(1, 2, 2)}


def _ones(*shape: int) -> Floats:
    return np.ones(shape, np.float32)
