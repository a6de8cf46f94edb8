"""The service's CPU time for `nextrank push --replace` of a feed with 1% changed, under traffic.

    python bench/speed/push.py [--items 100000] [--workers 2] [--stores sqlite redis]

The service starts with yesterday's feed as its catalog. Rankings arrive at a steady rate, and their
own cost is measured beforehand. Afterwards each worker's whole catalog is compared with the feed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import harness
import numpy as np
import polars as pl
from live_support import empty_state, service

RATE = 50  # rankings a second


def make_item(number, rng, words):
    return {
        "id": f"sku-{number}",
        "title": " ".join(rng.choices(words, k=6)),
        "categories": f"{rng.choice(words[:20])}|{rng.choice(words[20:200])}",
        "description": " ".join(rng.choices(words, k=30)),
        "brand": rng.choice(words[:500]),
        "price": rng.randrange(100, 20_000) / 100,
        "sale_price": rng.randrange(100, 5000) / 100,
        "in_stock": rng.random() < 0.9,
    }


def feeds(count):
    """Yesterday's and today's: new prices, titles and items, cleared values and dropped items."""
    rng = random.Random(0)
    words = ["".join(rng.choices("bcdfghklmnprstaeiou", k=7)) for _ in range(5000)]
    old = [make_item(number, rng, words) for number in range(count)]
    new = {item["id"]: item for item in old}
    for at, item in enumerate(rng.sample(old, count // 100)):
        edits = [{"price": item["price"] + 1}] * 6 + [{"title": "new " + item["title"]}]
        if (kind := at % 10) < 8:
            new[item["id"]] = item | [*edits, {"sale_price": None}][kind]
        elif kind == 8:
            del new[item["id"]]
        else:
            new[f"sku-{count + at}"] = make_item(count + at, rng, words)
    return old, list(new.values())


def under_traffic(server, ids, work):
    """Return the service's CPU seconds, the seconds that `work` took, and the rankings' waits."""
    rng, waits, done = random.Random(1), [], threading.Event()
    lists = [
        {"history": rng.sample(ids, 10), "candidates": rng.sample(ids, 200)} for _ in range(99)
    ]
    call = server.caller(harness.encode(lists, top_n=10, rules={"filter": {"in_stock": True}}))

    def rank():
        while not done.wait(1 / RATE):
            started = time.perf_counter()
            call()
            waits.append(time.perf_counter() - started)

    thread, cpu, started = threading.Thread(target=rank), server.cpu_seconds(), time.perf_counter()
    thread.start()
    work()
    done.set()
    thread.join()
    return server.cpu_seconds() - cpu, time.perf_counter() - started, np.array(waits)


def catalogs(server, workers):
    """Yield the whole catalog of each worker. A connection stays with one, which has its port."""
    seen = set()
    while len(seen) < workers:
        with closing(server.connect()) as connection:

            def page(start, connection=connection):
                connection.request("GET", f"/catalog?start={start}", headers=harness.HEADERS)
                return json.load(connection.getresponse())

            pages, port = [page(0)], connection.sock.getsockname()[1]
            holders = (
                p for p in server.processes() for c in p.net_connections() if port in c.raddr
            )
            if (worker := next(holders).pid) not in seen:
                seen.add(worker)
                while pages[-1]["next"] is not None:
                    pages.append(page(pages[-1]["next"]))
                yield {row["id"]: row for each in pages for row in each["items"]}


def as_served(item):
    attributes = {name: item[name] for name in ("brand", "price", "sale_price", "in_stock")}
    return {name: item[name] for name in ("id", "title", "description")} | {
        "main_category": "",
        "categories": item["categories"].split("|"),
        "attributes": {name: value for name, value in attributes.items() if value is not None},
    }


def measure(server, options, new, feed):
    ids, url = [item["id"] for item in new], f"http://127.0.0.1:{server.port}"

    def push():
        command = [sys.executable, "-m", "nextrank", "push", "--url", url, "--items", feed]
        keys = os.environ | {"NEXTRANK_WRITE_KEYS": harness.KEY}
        subprocess.run([*command, "--replace"], check=True, env=keys)
        time.sleep(4)  # the other workers follow, and all embed the new texts

    under_traffic(server, ids, lambda: time.sleep(10))
    quiet_cpu, quiet_s, quiet = under_traffic(server, ids, lambda: time.sleep(10))
    cpu, seconds, waits = under_traffic(server, ids, push)
    wanted = {item["id"]: as_served(item) for item in new}
    agreeing = sum(catalog == wanted for catalog in catalogs(server, options.workers))
    return (
        f"{cpu:.1f} CPU s in {seconds:.0f} s, of which the traffic alone takes "
        f"{quiet_cpu / quiet_s * seconds:.1f}. The median ranking took "
        f"{np.median(waits) / np.median(quiet):.2f} times as long as before, and the longest "
        f"{waits.max() * 1000:.0f} ms. {agreeing} of {options.workers} workers agree with the feed."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--stores", nargs="+", default=["sqlite", "redis"])
    parser.add_argument("--backends", default="lexical")
    parser.add_argument("--bundle", type=Path, help="its own items then go, as the feed lacks them")
    options = parser.parse_args()

    old, new = feeds(options.items)
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "yesterday.csv"), Path(folder, "today.csv")
        for path, items in zip(files, (old, new), strict=True):
            pl.DataFrame(items).write_csv(path)
        flags = [
            "--catalog",
            files[0],
            "--workers",
            options.workers,
            "--backends",
            options.backends,
        ]
        flags += ["--bundle", options.bundle] if options.bundle else []
        for kind in options.stores:
            with empty_state(kind) as state, service(state, *flags) as server:
                print(f"{kind}: {measure(server, options, new, files[1])}", flush=True)


if __name__ == "__main__":
    main()
