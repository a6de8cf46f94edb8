"""How often an item that a customer sent back in full is in their top ten, and is bought again.

    python bench/quality/returns.py EVENTS --bundle DIR [--until 2011-12-31]

EVENTS has user_id, item_id, timestamp and quantity, which is negative for a return. The bundle must
have learned from the start of it, with `--holdout none`. Every customer is ranked by id just after
the bundle's last event, as for a mailing, and again before each of their later baskets.
"""

import argparse
import json
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

sys.path.append(str(Path(__file__).parents[1] / "speed"))
import harness
from live_support import post

from nextrank.bundle import Bundle


def sent_back(past):
    """The items that were bought, and whose quantities now add up to nothing."""
    totals = past.group_by("item_id").agg(
        net=pl.col("quantity").sum(), bought=pl.col("quantity").max() > 0
    )
    return set(totals.filter(pl.col("bought") & (pl.col("net") <= 0))["item_id"])


def top_ten(server, **request):
    return {each["id"] for each in post(server, "/recommend", top_n=10, **request)["results"]}


def row(name, counts):
    """`counts` has a customer, and their items sent back, in the top ten and bought again."""
    by_user = pl.DataFrame(counts, ["user", "all", "top", "again"], orient="row")
    sums = by_user.group_by("user").sum().sort("user").drop("user").to_numpy()
    items, top, again = sums.sum(axis=0)
    draws = sums[np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))].sum(axis=1)
    low, high = np.quantile((draws[:, 1] - draws[:, 2]) / draws[:, 0], [0.025, 0.975])
    gap = f"{(top - again) / items:+.1%} [{low:+.1%}, {high:+.1%}]"
    return (
        f"| {name} | {len(sums):,} | {items:,} | {top / items:.1%} | {again / items:.1%} | {gap} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("events", type=Path)
    parser.add_argument("--bundle", type=Path, required=True)
    parser.add_argument("--until", type=datetime.fromisoformat, default=datetime(9999, 1, 1))
    options = parser.parse_args()

    cut = Bundle(options.bundle).manifest.learned_until
    stamps = pl.col("timestamp").str.to_datetime(time_zone="UTC").dt.replace_time_zone(None)
    events = pl.read_csv(options.events, schema_overrides={"item_id": str, "order_id": str})
    events = events.filter(stamps < options.until).with_columns(time=stamps.dt.epoch("s"))
    fields = ["time", "quantity", pl.col("item_id").alias("id"), pl.col("event_type").alias("type")]
    mailed, visits = [], []
    with harness.nextrank("--bundle", options.bundle, "--backends", "fusion") as server:
        for (user,), own in events.unique(maintain_order=True).sort("time").group_by("user_id"):
            later = own.filter(pl.col("time") > cut, pl.col("quantity") > 0)
            if returned := sent_back(own.filter(pl.col("time") <= cut)):
                top, again = top_ten(server, user_id=user, time=cut + 1), set(later["item_id"])
                mailed.append((user, len(returned), len(returned & top), len(returned & again)))
            for (time,), basket in later.group_by("time"):
                if returned := sent_back(past := own.filter(pl.col("time") < time)):
                    value = (pl.col("quantity") * pl.col("price")).alias("value")
                    history = json.loads(past.select(*fields, value).tail(10_000).write_json())
                    top, again = top_ten(server, history=history, time=time), set(basket["item_id"])
                    visits.append((user, len(returned), len(returned & top), len(returned & again)))
    print("| Ranked | Customers | Items sent back | In the top ten | Bought again | Difference |")
    print(row("all, at once; bought by the end", mailed))
    print(row("before each basket; bought in it", visits))


if __name__ == "__main__":
    main()
