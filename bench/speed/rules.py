"""What rules add to a request at K=200, and /recommend beside /rerank.

    python bench/speed/rules.py --bundle DIR [--cases FILE] [--only rules|recommend]

Prices, brands, stock and sales are generated. The filter removes one item in twenty. Each user has
a pin of their own, so most requests' rules must be parsed. In the rows named "same", everyone has
one pin, so the parsed rules are cached. For a large catalog, give a bundle that scale.py trained.
"""

import shutil
import tempfile
import zlib
from pathlib import Path
from unittest.mock import patch

import harness
import numpy as np

from nextrank import Reranker
from nextrank.bundle import Bundle
from nextrank.bundle.writing import BundleWriter
from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import highest
from nextrank.retrieval import query
from nextrank.retrieval.search import Search
from nextrank.retrieval.sequence import NextItems
from nextrank.schema.items import ItemData
from nextrank.schema.stored_items import StoredItems

K, CART, PINNED = 200, 4, 50
KNOWN_QUERIES, MISTYPED_QUERIES = 5, 20  # few, as a large catalog caches few and scans slowly
FILTER = {"filter": {"in_stock": True}}
DIVERSITY = {"diversity": 0.3}


def four_rules(request):
    return FILTER | {
        "boost": [{"where": {"on_sale": True}, "by": 2}],
        "pin": [{"id": request["candidates"][PINNED], "position": 1}],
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


def copy_with_attributes(bundle, source, folder):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("cases", "users"))
    ids, writer = bundle.items.ids, BundleWriter(folder, folder)
    items = {k: ItemData(bundle.items.text(row), attributes_of(k)) for row, k in enumerate(ids)}
    writer.items(StoredItems.pack(ids, items))
    writer.finish(bundle.manifest)


def compare(service, group, rounds, warm_up=harness.BLOCK):
    """Times each list of requests beside the first."""
    calls = {
        name: service.caller(
            harness.encode(requests), "/rerank" if "candidates" in requests[0] else "/recommend"
        )
        for name, requests in group.items()
    }
    harness.print_ratios(harness.interleave(calls, rounds, warm_up), next(iter(group)))


def time_rules(service, plain, rounds):
    def with_rules(requests, more):
        return [request | {"rules": four_rules(request) | more} for request in requests]

    def inline(request):
        spelt = [{"id": key, **attributes_of(key)} for key in request["candidates"]]
        return request | {"candidates": spelt}

    promoted = next(key for key in plain[0]["candidates"] if attributes_of(key)["in_stock"])
    alike = [request | {"candidates": placed(promoted, request["candidates"])} for request in plain]
    ruled = {"four rules": with_rules(plain, {}), "and diversity": with_rules(plain, DIVERSITY)}
    same = {
        "same four rules": with_rules(alike, {}),
        "same, diversity": with_rules(alike, DIVERSITY),
    }
    compare(service, {"/rerank": plain, **ruled, **same}, rounds)
    spelt_out = {name: list(map(inline, each)) for name, each in {"inline": plain, **ruled}.items()}
    compare(service, spelt_out, rounds)


def placed(promoted, candidates):
    others = [key for key in candidates if key != promoted]
    return [*others[:PINNED], promoted, *others[PINNED:]][: len(candidates)]


def time_recommend(service, plain, rounds, items):
    users = [{"history": request["history"]} for request in plain]
    queries = title_queries(items, 3)
    group = {
        "/rerank": plain,
        "/recommend": users,
        "cart": [u | {"cart": r["candidates"][:CART]} for u, r in zip(users, plain, strict=True)],
        "1% filter": [user | {"rules": within_budget(1)} for user in users],
        "new 1% filter": [
            user | {"rules": within_budget(1 + at / 10**6)} for at, user in enumerate(users)
        ],
        "known query": [u | {"query": queries[at % KNOWN_QUERIES]} for at, u in enumerate(users)],
    }
    compare(service, group, rounds, warm_up=len(plain))
    new = [u | {"query": query} for u, query in zip(users, queries[KNOWN_QUERIES:], strict=False)]
    compare(service, {"/rerank": plain, "new query": new}, len(new) - 1, warm_up=1)
    mistyped = [request | {"query": f"{request['query']}qx"} for request in new]
    compare(service, {"/rerank": plain, "mistyped query": mistyped}, MISTYPED_QUERIES, warm_up=1)


def title_queries(items, length):
    """Return distinct runs of so many words from random titles."""
    rng, queries = np.random.default_rng(0), []
    for row in rng.integers(len(items.ids), size=1000):
        if len(words := items.text(row).title.split()) >= length:
            start = rng.integers(len(words) - length + 1)
            queries.append(" ".join(words[start : start + length]))
    return list(dict.fromkeys(queries))


def within_budget(price):
    return {"filter": {"in_stock": True, "price": {"lt": price}}}


def scan_recall(bundle, plain):
    """The share of the sequence model's best K in 32 bits that the scan in 8 bits finds."""
    model = SASRecModel(bundle.arrays("sasrec"))
    scan, allowed = NextItems(model), np.ones(len(model.items), np.bool_)
    rows, shares = {key: row for row, key in enumerate(bundle.items.ids[: len(allowed)])}, []
    for request in plain:
        if len(history := np.array([rows[key] for key in request["history"] if key in rows])):
            found = scan.find(Search(history, None, allowed, K))
            shares.append(np.isin(highest(model.items @ model.user(history), K), found).mean())
    return np.mean(shares)


def shortlist_recall(path, plain, queries):
    """The share of a scan's top ten that a search still returns when it may use a shortlist."""
    shares = []
    with Reranker.load(path) as reranker:
        for request, text in zip(plain, queries, strict=False):
            tops = []
            for scanned in (np.inf, 0):
                with patch.object(query, "ALWAYS_SCANNED", scanned):
                    answer = reranker.recommend(history=request["history"], query=text, top_n=10)
                tops.append({each.id for each in answer.results})
            shares.append(len(tops[0] & tops[1]) / len(tops[0]))
    return np.mean(shares)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=["rules", "recommend"])
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--queries", type=int, default=200, help="of each length, for recall")
    options = parser.parse_args()

    bundle, plain = Bundle(options.bundle), harness.requests_of(options, K)
    print(f"{len(bundle.items.ids):,} items")
    with tempfile.TemporaryDirectory() as folder:
        copy_with_attributes(bundle, options.bundle, copy := Path(folder) / "bundle")
        with harness.nextrank("--bundle", copy, "--backends", "fusion") as service:
            if options.only != "recommend":
                time_rules(service, plain, options.rounds)
            if options.only != "rules":
                time_recommend(service, plain, options.rounds, bundle.items)
    if options.only != "rules":
        print(f"The 8-bit scan finds {scan_recall(bundle, plain):.1%} of the best {K}.")
        for length in (1, 2, 3):
            queries = title_queries(bundle.items, length)[: options.queries]
            recall = shortlist_recall(options.bundle, plain, queries)
            print(f"For {length}-word queries, the shortlist finds {recall:.1%} of the top ten.")


if __name__ == "__main__":
    main()
