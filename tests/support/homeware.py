"""A made-up shop in which things go with their companions, and people search by another word."""

import random

import polars as pl

from nextrank import train

START = 1_700_000_000
COLOURS = ("red", "blue", "green", "white")
COMPANIONS = {"mug": "saucer", "lantern": "candle", "teapot": "strainer", "bag": "purse"}
THINGS = (*COMPANIONS, *COMPANIONS.values())
ITEMS = {
    f"{thing[:3].upper()}-{at}": {
        "title": f"{colour.title()} {thing}",
        "price": 200.0 if thing == "teapot" else 5.0,
        "margin": 9.0 if colour == "white" else 0.01,
    }
    for thing in THINGS
    for at, colour in enumerate(COLOURS)
}
ID = {item["title"].lower(): key for key, item in ITEMS.items()}
FIELDS = ["user_id", "item_id", "timestamp", "event_type", "quantity", "order_id", "query"]


def history(visits=900):
    """Users keep to a colour. `brew` is searched for, and means the green teapot."""
    rng, events = random.Random(0), []
    for visit in range(visits):
        number, time = rng.randrange(80), START + 900 * visit
        colour = COLOURS[number % 4] if rng.random() < 0.8 else rng.choice(COLOURS)
        thing, user = rng.choice(list(COMPANIONS)), f"u{number}"
        if visit % 2:
            query, found = (
                (thing, f"{colour} {thing}") if visit % 10 > 1 else ("Brew", "green teapot")
            )
            events.append((user, ID[found], time, "click", None, None, query))
        for name in (thing, COMPANIONS[thing]):
            events.append(
                (user, ID[f"{colour} {name}"], time + 3000, "purchase", 1, f"o{visit}", None)
            )
    return events


EVENTS = history()
NOW = EVENTS[-1][2] + 3600


def items():
    return pl.DataFrame([{"id": key, **fields} for key, fields in ITEMS.items()])


def train_on(folder, events=EVENTS, **options):
    usual = {"holdout": "none", "encoder": "none", "target_types": "purchase"}
    usual |= {"items": items(), "epochs": {"sasrec": 2, "fusion": 6}}
    frame = pl.DataFrame(events, FIELDS, orient="row", infer_schema_length=None)
    train(events=frame, out=folder / "homeware", **usual | options)
    return folder / "homeware"
