"""The gate on a real log: a truncated export, two with shuffled ids, and an ordinary next day.

    python bench/experiments/gate.py --events FILE --items FILE

The events are a CSV in time order, with `user_id`, `item_id` and an ISO 8601 `timestamp`.
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

import nextrank
from nextrank.gate.errors import GateError


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=Path, required=True)
    parser.add_argument("--items", type=Path)
    parser.add_argument("--day", default="2011-06-23", help="the day that the new export adds")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    events, day = pl.read_csv(options.events, infer_schema=False), pl.col("timestamp").str.head(10)
    today = events.filter(day <= options.day)
    ids = today["item_id"].unique().sort()
    exports = {
        "the last third cut off": today.head(len(today) * 2 // 3),
        "the user column shuffled": today.with_columns(pl.col("user_id").shuffle(seed=0)),
        "item ids exchanged": today.with_columns(
            pl.col("item_id").replace_strict(ids, ids.shuffle(seed=0))
        ),
        "the next day": today,
    }
    with tempfile.TemporaryDirectory() as folder:
        usual = {"items": options.items, "out": Path(folder, "shop"), "epochs": options.epochs}
        usual |= {"holdout": "none", "encoder": "none"}
        nextrank.train(events=events.filter(day < options.day), **usual)
        for name, export in exports.items():
            print(f"\n== {name}")
            try:
                nextrank.train(events=export, gate=True, report=show_the_gates, **usual)
            except GateError as refusal:
                print(refusal)


def show_the_gates(message):
    if message.startswith("Gate"):
        print(message)


if __name__ == "__main__":
    main()
