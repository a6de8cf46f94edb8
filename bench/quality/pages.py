"""`fusion` on each page of a shop and on site search, over the whole catalog through HTTP.

    python bench/quality/pages.py shop FOLDER --out DIR --cut 2011-11-21T09:02:00Z [--until TIME]
    python bench/quality/pages.py search FOLDER --out DIR [--learn 0.8] [--judge 0.2]

A folder has events.csv.gz and items.csv.gz. Training has default settings and sees only the events
before the cut, and no live event is sent. A bundle that DIR already has is used again.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

sys.path.append(str(Path(__file__).parents[1] / "speed"))
import harness
from live_support import post

GAINS = 1 / np.log2(np.arange(2, 12))
SMALLEST_BASKET, LARGEST_CART = 4, 10


def served(folder, bundle, cut, *flags):
    if not bundle.exists():
        files = ["--events", folder / "events.csv.gz", "--items", folder / "items.csv.gz"]
        options = ["--where", f"timestamp<{cut}", "--holdout", "none", "--out", bundle, *flags]
        subprocess.run([sys.executable, "-m", "nextrank", "train", *files, *options], check=True)
    return harness.nextrank("--bundle", bundle, "--backends", "fusion")


def top_ten(server, **request):
    return [each["id"] for each in post(server, "/recommend", top_n=10, **request)["results"]]


def ndcg(top, targets):
    return GAINS[: len(top)] @ [key in targets for key in top] / GAINS[: len(targets)].sum()


def later_baskets(events, options):
    """Yield a user, a time, each line's money and a cart of up to half, whose first is the seed."""
    if options.cases:
        for case in map(json.loads, options.cases.open()):
            yield case["user_id"], case["time"], case["value"], case["cart"]
        return
    rng, known = random.Random(0), set(events.filter(pl.col("timestamp") < options.cut)["item_id"])
    later = events.filter(
        pl.col("timestamp").is_between(pl.lit(options.cut), pl.lit(options.until), "left")
    )
    for (user, time), lines in later.group_by("user_id", "timestamp", maintain_order=True):
        money = dict(lines.group_by("item_id").agg(pl.col("value").sum()).sort("item_id").rows())
        items = rng.sample(list(money), len(money))
        if len(items) >= SMALLEST_BASKET and items[0] in known:
            yield user, time, money, items[: min(len(items) // 2, LARGEST_CART)]


def shop(options):
    events = pl.read_csv(options.folder / "events.csv.gz", infer_schema=False)
    quantity = pl.col("quantity").cast(float)
    events = events.filter(pl.col("event_type") != "cancel").sort("timestamp", maintain_order=True)
    events = events.with_columns(quantity, value=quantity * pl.col("price").cast(float))
    by_user, gains = events.partition_by("user_id", as_dict=True), defaultdict(list)
    flags = "--where", "event_type!=cancel"
    with served(options.folder, options.out / "shop", options.cut, *flags) as server:
        for user, time, money, cart in later_baskets(events, options):
            past = by_user[user,].filter(pl.col("timestamp") < time)
            fields = {"id": "item_id", "time": "timestamp", "type": "event_type"}
            history = past.select("quantity", "value", **fields).tail(10_000).to_dicts()
            ask = partial(top_ten, server, time=time)
            gains["bought together"].append(ndcg(ask(cart=cart[:1]), money.keys() - cart[:1]))
            gains["cart"].append(ndcg(ask(cart=cart, history=history), money.keys() - cart))
            if not history:
                continue
            gains["home"].append(ndcg(ask(history=history), money))
            if new := money.keys() - set(past["item_id"]):
                top = ask(history=history, rules={"exclude_seen": True})
                gains["first purchases"].append(ndcg(top, new))
            earned = sum(money.get(key, 0) for key in ask(history=history, objective="value"))
            gains["money in the top ten"].append(earned / max(sum(money.values()), 0.01))
    return gains


def search(options):
    events, gains = pl.read_csv(options.folder / "events.csv.gz", infer_schema=False), {}
    start, count = (int(len(events) * share) for share in (options.learn, options.judge))
    later, cut = events[start : start + count + 1], events["timestamp"][start]
    typed = events["query"].str.to_lowercase().str.replace_all(r"\W+", " ").str.strip_chars()
    is_new = ~typed[start : start + len(later)].is_in(typed[:start].implode()).to_numpy()
    for name, flags in (("search", ()), ("search without queries", ("--query-column", "none"))):
        with served(options.folder, options.out / name.replace(" ", "-"), cut, *flags) as server:
            clicks = later.select("user_id", "timestamp", "query", "item_id").rows()
            found = [
                ndcg(top_ten(server, user_id=user, time=time, query=query), [item_id])
                for user, time, query, item_id in clicks
            ]
        gains |= {name: found, f"{name}, queries never seen": np.array(found)[is_new]}
    return gains


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["shop", "search"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cut", help="the first time that is judged, as the events spell it")
    parser.add_argument("--until", default="9999", help="the first time that is not")
    parser.add_argument("--cases", type=Path, help="baskets with user_id, time, value and cart")
    parser.add_argument("--learn", type=float, default=0.8, help="the share of clicks to train on")
    parser.add_argument("--judge", type=float, default=0.2, help="the share after it")
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    gains = {"shop": shop, "search": search}[options.part](options)
    print("| Page | Cases | Mean | Standard error |")
    for name, each in gains.items():
        error = np.std(each) / len(each) ** 0.5
        print(f"| {name} | {len(each):,} | {np.mean(each):.3f} | {error:.3f} |")


if __name__ == "__main__":
    main()
