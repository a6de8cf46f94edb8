"""Bundles that hold a label and no model, which take no time to write."""

from nextrank.bundle import Bundle, Manifest
from nextrank.bundle.writing import new_bundle
from nextrank.schema.stored_items import StoredItems


def fill(bundle, label):
    bundle.items(StoredItems.pack(["item"], {}))
    bundle.ids("label", [label])
    fields = {"recipe": "tuned", "holdout": "none", "repeats": "mask", "fingerprint": label}
    bundle.finish(
        Manifest(name=bundle.name, models=[], encoder=None, settings={}, metrics={}, **fields)
    )


def write(folder, label):
    with new_bundle(folder) as bundle:
        fill(bundle, label)
    return folder


def label_of(folder):
    return Bundle(folder).ids("label")[0]
