"""What rules add to a request at K=200, and /recommend beside /rerank.

    python bench/speed/rules.py --bundle DIR --cases FILE [--items 500000]

Prices, brands, stock and sales are generated. The filter removes one item in twenty. With --items,
the bundle's items are repeated up to that number, which changes the time and not the work's kind.
"""

import argparse
import json
import shutil
import tempfile
import zlib
from pathlib import Path

import harness
import numpy as np
from safetensors.numpy import save_file

from nextrank.bundle import Bundle
from nextrank.bundle.writing import BundleWriter
from nextrank.schema.items import ItemData
from nextrank.schema.stored_items import StoredItems

FILTER = {"filter": {"in_stock": True}}
DIVERSITY = {"diversity": 0.3}


def four_rules(request):
    return FILTER | {
        "boost": [{"where": {"on_sale": True}, "by": 2}],
        "pin": [{"id": request["candidates"][50], "position": 1}],
        "max_per": [{"attribute": "brand", "count": 2, "window": 10}],
    }


def attributes_of(item_id):
    number = zlib.crc32(item_id.encode())
    return {
        "price": number % 9973 / 100,
        "brand": f"brand {int(1.005 ** (number % 1009))}",
        "in_stock": number % 20 > 0,
        "on_sale": number % 7 == 0,
    }


def copy_with_attributes(source, folder, size):
    bundle = Bundle(source)
    stored = bundle.items
    size = max(size, len(stored.ids))
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("cases", "users"))
    ids = [*stored.ids, *(f"copy-{row}" for row in range(len(stored.ids), size))]
    texts = list(map(stored.text, range(len(stored.ids))))
    items = {
        key: ItemData(texts[row % len(texts)], attributes_of(key)) for row, key in enumerate(ids)
    }
    packed = StoredItems.pack(ids, items)
    if size > len(texts):
        repeat_items(bundle, folder, size)
    (folder / "items.ids.json").write_text(json.dumps(ids))
    (folder / "catalog.jsonl").write_bytes(packed.lines)
    index = {"offsets": packed.offsets, "has_text": packed.has_text}
    save_file(index, folder / "catalog.safetensors")
    BundleWriter(folder, folder).finish(bundle.manifest)


def repeat_items(bundle, folder, size):
    """Grows every array that has a row per item. The copies have no neighbours."""
    trained = len(bundle.arrays("popularity")["items"])
    lengths = {trained + 1: size + 1, trained: size, len(bundle.items.ids): size}
    for path in folder.glob("*.safetensors"):
        arrays = dict(bundle.arrays(path.stem))
        for key, array in arrays.items():
            if key.endswith("offsets"):
                arrays[key] = np.pad(array, (0, size + 1 - len(array)), "edge")
            elif array.ndim and len(array) in lengths:
                arrays[key] = np.resize(array, (lengths[len(array)], *array.shape[1:]))
        save_file(arrays, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bundle", type=Path, required=True)
    parser.add_argument("--cases", required=True)
    parser.add_argument("--items", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=1000)
    options = parser.parse_args()

    plain = harness.read_requests(options.cases)
    ruled = [request | {"rules": four_rules(request)} for request in plain]
    diverse = [request | {"rules": request["rules"] | DIVERSITY} for request in ruled]
    users = [{"history": request["history"]} for request in plain]
    budgets = [
        user | {"rules": {"filter": {"in_stock": True, "price": {"lt": 1 + at / 1000}}}}
        for at, user in enumerate(users)
    ]

    def inline(requests):
        return [
            request | {"candidates": [{"id": k, **attributes_of(k)} for k in request["candidates"]]}
            for request in requests
        ]

    groups = [
        {"/rerank": plain, "four rules": ruled, "and diversity": diverse},
        {"inline": inline(plain), "four rules": inline(ruled), "and diversity": inline(diverse)},
        {"/rerank": plain, "/recommend": users, "new 1% filter": budgets},
    ]
    with tempfile.TemporaryDirectory() as folder:
        copy_with_attributes(options.bundle, Path(folder) / "bundle", options.items)
        with harness.nextrank(
            "--bundle", Path(folder) / "bundle", "--backends", "fusion"
        ) as service:
            for group in groups[2:] if options.items else groups:
                calls = {
                    name: service.caller(
                        harness.encode(requests),
                        "/rerank" if "candidates" in requests[0] else "/recommend",
                    )
                    for name, requests in group.items()
                }
                harness.print_ratios(harness.interleave(calls, options.rounds), next(iter(group)))


if __name__ == "__main__":
    main()
