"""A bundle with items and no trained model, which takes no time to make."""

import json
import zlib

from safetensors.numpy import save

from nextrank.bundle.manifest import MANIFEST, FileRecord, Manifest
from nextrank.catalog import StoredItems
from nextrank.schema.items import ItemData, ItemText
from nextrank.text.terms import terms_of


def write_bundle(folder, titles):
    texts = {item_id: ItemText(title) for item_id, title in titles.items()}
    items = StoredItems.pack(list(texts), {key: ItemData(text) for key, text in texts.items()})
    files = {
        "items.ids.json": json.dumps(items.ids).encode(),
        "catalog.jsonl": items.lines.tobytes(),
        "catalog.safetensors": save({"offsets": items.offsets, "has_text": items.has_text}),
        "text.safetensors": save({"terms": terms_of(list(texts.values()))}),
    }
    manifest = Manifest(
        name=folder.name,
        recipe="tuned",
        holdout="none",
        repeats="mask",
        fingerprint="f00d",
        models=[],
        encoder=None,
        settings={},
        metrics={},
        files={
            name: FileRecord(size=len(data), crc32=zlib.crc32(data)) for name, data in files.items()
        },
    )
    folder.mkdir()
    for name, data in (files | {MANIFEST: manifest.model_dump_json().encode()}).items():
        (folder / name).write_bytes(data)
    return folder
