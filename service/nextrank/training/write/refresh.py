"""Carries a bundle's networks over to newer data: new tables, counters, users and items."""

from dataclasses import replace

import numpy as np

from nextrank.bundle import Bundle, Manifest
from nextrank.bundle.manifest import FORMAT_VERSION
from nextrank.bundle.writing import BundleWriter
from nextrank.features import encoding
from nextrank.features.group import Past
from nextrank.features.layout import Layout
from nextrank.features.signals import fit_groups
from nextrank.models.sasrec import SASRecModel
from nextrank.models.taste import taste_vectors
from nextrank.numeric.arrays import Arrays, Floats
from nextrank.schema.sequences import Events
from nextrank.schema.sources import Sources
from nextrank.text.encoder import load_encoder
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.dataset import Dataset, build_dataset
from nextrank.training.prepare.text import CatalogText
from nextrank.training.write import contents

SCALES = ("knots", "context_knots")  # the tables that say what a network's inputs mean
RIDGE = 1.0


def refresh(old: Bundle, sources: Sources, bundle: BundleWriter, device: str) -> Manifest:
    """Write a bundle that has the networks of `old`, and all else from `sources`."""
    before = old.manifest
    learned = before.network_items or len(old.arrays("popularity")["items"])
    negatives = () if before.negative_types is None else (*before.negative_types, "none")
    options = TrainOptions(
        "none", target_types=tuple(before.target_types), negative_types=negatives
    )
    dataset = build_dataset(sources, options, first=old.items.ids[:learned])
    dataset = replace(dataset, target_types=options.target_types)
    record = before.encoder
    encoder = load_encoder(record.name, record.revision, device) if record else None
    text = CatalogText(dataset.catalog.stored, encoder, old)
    corpus = Corpus(dataset, text, list((before.fusion or {}).get("user_attributes", ())))

    arrays = {name: old.arrays(name) for name in before.models}
    arrays["popularity"] = contents.popularity(dataset).weights
    arrays["activity"] = contents.counters(dataset, corpus)
    if "sasrec" in arrays:
        embeddings = corpus.text.embeddings[: dataset.trained_items]
        arrays["sasrec"] = _with_new_items(
            arrays["sasrec"], learned, dataset.test.whole.positive, embeddings
        )
    if "fusion" in arrays:
        arrays["signals"] = _tables(old, dataset, corpus, SASRecModel(arrays["sasrec"]))
    contents.write_contents(dataset, corpus, arrays, bundle)
    if "lightgcn" in arrays:
        users = set(dataset.people)  # an erased user leaves only a nameless vector
        bundle.ids("users", [name if name in users else "" for name in old.ids("users")])

    grown = [name for name in ("popularity", "sasrec") if name in before.shapes]
    shapes = {name: before.shapes[name] | {"items": dataset.trained_items} for name in grown}
    fields = {
        "format_version": FORMAT_VERSION,
        "name": bundle.name,
        "metrics": {},
        "pages": [],
        "shapes": before.shapes | shapes,
        "network_until": before.network_until or before.learned_until,
        "network_items": learned,
        "case_inputs": before.inputs_from_cases(),
    }
    return before.model_copy(update=fields | contents.describe_data(dataset))


def _with_new_items(weights: Arrays, learned: int, events: Events, embeddings: Floats) -> Arrays:
    """Give SASRec a vector for each new item, from its text and from who has had it."""
    known = weights["items"][:learned]
    if len(embeddings) == learned:
        return weights | {"items": known}
    by_text = embeddings @ weights["from_text.weight"] + weights["from_text.bias"]
    # With few events an item's audience says little, and its text must stand for it.
    counts = np.bincount(events.items, minlength=len(embeddings))[:, None]
    taste = taste_vectors(events, len(embeddings)) * (counts / (counts + 5))
    gram = taste[:learned].T @ taste[:learned] + RIDGE * np.eye(taste.shape[1])
    to_vector = np.linalg.solve(gram, taste[:learned].T @ (known - by_text[:learned]))
    new = by_text[learned:] + taste[learned:] @ to_vector
    return weights | {"items": np.vstack([known, new], dtype=np.float32)}


def _tables(old: Bundle, dataset: Dataset, corpus: Corpus, sasrec: SASRecModel) -> Arrays:
    layout = Layout.model_validate(old.manifest.fusion)
    records = encoding.stored_attributes(dataset.catalog.stored, layout.attributes.names)
    past = Past(
        layout,
        dataset.test.whole.positive,
        dataset.trained_items,
        corpus.text.embeddings,
        corpus.text.terms,
        encoding.of_records(layout.attributes, records),
        encoding.blank(layout.attributes, 0),
        encoding.blank(layout.context, 0),
        sasrec,
        dataset.test.target_types,
        corpus.audiences(layout.user_attributes),
    )
    before = old.arrays("signals")
    return fit_groups(past)[1] | {name: before[name] for name in SCALES if name in before}
