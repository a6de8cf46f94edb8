"""The gate on a real log: damaged exports, a network of few lists, a leak, and an ordinary day.

    python bench/experiments/gate.py --events FILE --items FILE

The events are a CSV in time order, with `user_id`, `item_id` and an ISO 8601 `timestamp`.
"""

import argparse
import shutil
import tempfile
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import patch

import polars as pl

import nextrank
from nextrank.errors import GateError
from nextrank.training.fit.fusion import train

FEW_LISTS = "a network that learned from 57 lists"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=Path, required=True)
    parser.add_argument("--items", type=Path, required=True)
    parser.add_argument("--day", default="2011-06-23", help="the day that the new export adds")
    options = parser.parse_args()

    def days_on(days):
        return str(date.fromisoformat(options.day) + timedelta(days))

    events, day = pl.read_csv(options.events, infer_schema=False), pl.col("timestamp").str.head(10)
    today = events.filter(day <= options.day)
    ids = today["item_id"].unique().sort()
    sales = today.filter(day > days_on(-60)).group_by("item_id").agg(buyers=pl.len())
    with_sales = pl.read_csv(options.items, infer_schema=False).join(sales, "item_id", "left")
    exchanged = pl.col("item_id").replace_strict(ids, ids.shuffle(seed=0))
    runs = {
        "the last third cut off": {"events": today.head(len(today) * 2 // 3)},
        "the user column shuffled": {
            "events": today.with_columns(pl.col("user_id").shuffle(seed=0))
        },
        "item ids exchanged": {"events": today.with_columns(exchanged)},
        "an attribute from the future": {"items": with_sales, "attributes": "buyers"},
        FEW_LISTS: {},
        f"{FEW_LISTS}, a week later": {"events": events.filter(day <= days_on(7))},
        "the next day": {},
    }
    with tempfile.TemporaryDirectory() as folder:
        usual = {"items": options.items, "holdout": "none"}
        nextrank.train(events=events.filter(day < options.day), out=Path(folder, "old"), **usual)
        for number, (name, changes) in enumerate(runs.items()):
            print(f"\n== {name}")
            out = shutil.copytree(Path(folder, "old"), Path(folder, str(number)))
            given = {"events": today, "out": out, "report": show_the_gates} | usual | changes
            lists = 57 if FEW_LISTS in name else train.MOST_SAMPLED_LISTS
            try:
                with patch.object(train, "MOST_SAMPLED_LISTS", lists):
                    nextrank.train(gate=True, **given)
            except GateError as refusal:
                print(refusal)


def show_the_gates(message):
    if message.startswith("Gate"):
        print(message)


if __name__ == "__main__":
    main()
