"""A shop's nights of `nextrank retrain` on a real log, through HTTP.

    python bench/experiments/nights.py --events FILE --items FILE --start 2011-11-21 --out DIR

The events are a CSV with `user_id`, `item_id`, an ISO 8601 `timestamp`, `event_type` and `price`.
Before each real basket, its customer gets a home page with a pin, and a product page. Prices follow
the log. Stock is simulated: an item sells out when its next sale is over two days away.

Each morning, the bundle in place ranks the whole catalog for the baskets of the week to come,
beside the first bundle and beside one that was trained that night from the events alone. Nobody
knows that week's stock yet, so for this everything counts as in stock.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import nextrank
from nextrank.bundle import Bundle

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("speed", "quality")]
import harness
from pages import ndcg
from real_logs import paired

DAY_S, BEST_SELLERS, SIMILAR = 86_400, 50, 6
CONFIG = """
bundle = "shop"
state = "state"
enabled_backends = ["fusion", "first", "alone"]
backends.first = {{ type = "fusion", bundle = "first" }}
backends.alone = {{ type = "fusion", bundle = "alone" }}
scenarios.home.rules.pin = [{{ id = "{pin}", position = 1 }}]
scenarios.home.rules.filter.in_stock = true
scenarios.product.rules.filter.in_stock = true
"""


def command(*arguments):
    """Run nextrank, and return its exit status, its CPU seconds and what it said."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    words = [sys.executable, "-m", "nextrank", *map(str, arguments)]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return (
        done.returncode,
        sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before,
        done.stdout,
    )


def train(events, items, out, *flags):
    events.select("user_id", "item_id", "timestamp", "event_type").write_csv(file := f"{out}.csv")
    files = ["--events", file, "--items", items, "--holdout", "none", "--out", out]
    status, cpu_s, said = command("train", *files, *flags)
    assert status == 0, said
    return cpu_s


def baskets(events):
    grouped = events.group_by("time", "user_id", maintain_order=True).agg(pl.all())
    return grouped.iter_rows(named=True)


def set_stock(client, ids, in_stock):
    client.send_items([{"id": key, "in_stock": in_stock} for key in ids])


def serve_a_day(client, events):
    set_stock(client, events.filter(event_type="purchase")["item_id"].unique(), True)
    for basket in baskets(events):
        user, moment = basket["user_id"], basket["time"]
        if "purchase" in basket["event_type"]:
            client.recommend(user_id=user, scenario="home", top_n=10, time=moment - 60)
            seed = basket["item_id"][0]
            page = {"item_id": seed, "scenario": "product", "top_n": SIMILAR}
            client.recommend(user_id=user, time=moment - 30, **page)
        lines = list(
            zip(
                *(basket[key] for key in ("item_id", "event_type", "price", "sells_out")),
                strict=True,
            )
        )
        client.send_events(
            [
                {"user_id": user, "item_id": key, "type": kind, "time": moment}
                for key, kind, *_ in lines
            ]
        )
        client.send_items(
            [
                {"id": key, "price": float(price), "in_stock": not gone}
                for key, _, price, gone in lines
            ]
        )


def similar_items(client, seeds, moment):
    answers = (
        client.recommend(item_id=key, top_n=SIMILAR, time=moment, record=False) for key in seeds
    )
    return [{result.id for result in answer.results} for answer in answers]


def quality(client, later, backend):
    gains = []
    for basket in later:
        asked = {"user_id": basket["user_id"], "time": basket["time"], "backend": backend}
        answer = client.recommend(top_n=10, record=False, **asked)
        gains.append(ndcg([result.id for result in answer.results], set(basket["item_id"])))
    return np.array(gains)


def wait_for_reload(server, out):
    wanted = {Bundle(out / name).version for name in ("shop", "alone")}
    while not wanted <= {
        each["bundle"] for each in json.loads(server.get("/backends"))["backends"]
    }:
        time.sleep(0.5)
    time.sleep(3)  # for the old worker to leave


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for flag in ("--events", "--items", "--out"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--start", required=True, help="the first day that is served")
    parser.add_argument("--nights", type=int, default=7)
    options = parser.parse_args()
    (out := options.out.resolve()).mkdir(parents=True)

    events = pl.read_csv(options.events, infer_schema=False).with_columns(
        time=pl.col("timestamp").str.to_datetime(time_zone="UTC").dt.epoch("s"),
        day=pl.col("timestamp").str.head(10),
    )
    wait = pl.col("time").shift(-1).over("item_id") - pl.col("time")
    events = events.with_columns(sells_out=wait.fill_null(DAY_S**2) > 2 * DAY_S)
    past = events.filter(pl.col("day") < options.start)
    by_sales = past["item_id"].value_counts().sort("count", "item_id", descending=True)["item_id"]
    stock = pl.read_csv(options.items, infer_schema=False).with_columns(in_stock=pl.lit("true"))
    stock.write_csv(out / "items.csv")
    train(past, out / "items.csv", out / "shop", "--attributes", "price,in_stock")
    for name in ("first", "alone"):
        subprocess.run(["cp", "-r", out / "shop", out / name], check=True)
    (config := out / "service.toml").write_text(CONFIG.format(pin=by_sales[2 * BEST_SELLERS]))

    days = events.filter(pl.col("day") >= options.start)["day"].unique().sort()[: options.nights]
    print("| Night | Gate | NDCG@10 | Over the first | Over events alone | Similar stay | Cost |")
    with harness.nextrank("--config", config, env={"NEXTRANK_WRITE_KEYS": harness.KEY}) as server:
        client = nextrank.Client(f"http://127.0.0.1:{server.port}", api_key=harness.KEY)
        for day in days:
            so_far = events.filter(pl.col("day") <= day)
            serve_a_day(client, so_far.filter(day=day))
            night = so_far["time"].max() + 3600
            before = similar_items(client, by_sales[:BEST_SELLERS], night)
            alone_s = train(so_far, options.items, out / "alone")
            _, night_s, said = command("retrain", "--config", config)
            (out / f"{day}.log").write_text(said)
            outcome = json.loads(server.get("/retrains"))["retrains"][0]["outcome"]
            if outcome not in ("passed", "kept"):
                (out / "shop" / "RELOAD").touch()
            wait_for_reload(server, out)

            after = similar_items(client, by_sales[:BEST_SELLERS], night)
            stay = np.mean([len(a & b) / SIMILAR for a, b in zip(before, after, strict=True)])
            week = pl.col("time").is_between(night, night + 7 * DAY_S)
            known = pl.col("user_id").is_in(so_far["user_id"].implode())
            later = list(baskets(events.filter(week, known, event_type="purchase")))
            last_lines = so_far.filter(pl.col("day") >= options.start).unique(
                "item_id", keep="last"
            )
            sold_out = last_lines.filter("sells_out")["item_id"]
            set_stock(client, sold_out, True)
            ours, *rivals = (quality(client, later, name) for name in ("fusion", "first", "alone"))
            set_stock(client, sold_out, False)
            leads = [paired(ours - rival, [each["user_id"] for each in later]) for rival in rivals]
            cells = [day, outcome, f"{ours.mean():.3f}", *leads, f"{stay:.0%}"]
            cost = f"{night_s / alone_s:.2f} ({night_s:.0f} s)"
            print(f"| {' | '.join(cells)} | {cost} |", flush=True)


if __name__ == "__main__":
    main()
