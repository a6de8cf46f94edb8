"""Trains on a made-up shop whose customers buy a series in order, which any model can learn."""

import random
from pathlib import Path
from typing import Any

import polars as pl

from nextrank.trainer import train

SERIES = ("harbour", "glacier", "orchard", "comet", "desert", "castle", "jungle", "circus")
VOLUMES = 12
USERS = 200
TITLES = [f"The {series} stories, volume {n + 1}" for series in SERIES for n in range(VOLUMES)]


def train_shop(out: Path, **options: Any) -> dict[str, Any]:
    rng, rows = random.Random(0), []
    for user in range(USERS):
        series, first = rng.randrange(len(SERIES)), rng.randrange(VOLUMES)
        start = 1_700_000_000 + rng.randrange(10_000_000)
        for step in range(rng.randint(5, 8)):
            item = series * VOLUMES + (first + step) % VOLUMES
            rows.append((f"u{user}", f"i{item}", start + 86_400 * step))
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    items = pl.DataFrame({"item_id": [f"i{n}" for n in range(len(TITLES))], "title": TITLES})
    return train(events=events, items=items, out=out, holdout="last", **options)
