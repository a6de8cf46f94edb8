"""A bundle with items and no trained model, which takes no time to make."""

from nextrank.bundle.manifest import Manifest
from nextrank.bundle.writing import BundleWriter
from nextrank.schema.items import ItemData, ItemText
from nextrank.schema.stored_items import StoredItems
from nextrank.text.terms import terms_of


def write_bundle(folder, titles):
    texts = {item_id: ItemText(title) for item_id, title in titles.items()}
    items = StoredItems.pack(list(texts), {key: ItemData(text) for key, text in texts.items()})
    folder.mkdir()
    bundle = BundleWriter(folder, folder)
    bundle.items(items)
    bundle.arrays("text", {"terms": terms_of(list(texts.values()))})
    settings = {"recipe": "tuned", "holdout": "none", "repeats": "mask", "fingerprint": "f00d"}
    empty = {"models": [], "encoder": None, "settings": {}, "metrics": {}}
    bundle.finish(Manifest(name=folder.name, **settings, **empty))
    return folder
