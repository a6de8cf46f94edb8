"""A made-up shop whose users keep to one theme and step through its items in order."""

import csv
import json

import numpy as np

import nextrank

THEMES = {
    "camp": "camping tent stove lantern hammock compass",
    "bake": "baking whisk tin oven flour apron",
    "bike": "bicycle helmet pump saddle chain pedal",
    "play": "guitar strings tuner amplifier capo strap",
}
SIZES = ("small", "large", "deluxe")
TITLES = {
    f"{theme}{number}": f"{size} {words.split()[0]} {thing}"
    for theme, words in THEMES.items()
    for number, (thing, size) in enumerate((t, s) for t in words.split()[1:] for s in SIZES)
}
PER_THEME = len(TITLES) // len(THEMES)


def make_events(users=400, repeat_rate=0.0, seed=0):
    """Rows of a user, an item and a time."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        theme, number = rng.choice(list(THEMES)), rng.integers(PER_THEME)
        start, had = rng.integers(1000), []
        for step in range(rng.integers(4, 8)):
            number = (number + rng.choice([1, 2], p=[0.85, 0.15])) % PER_THEME
            repeats = had and rng.random() < repeat_rate
            had.append(rng.choice(had) if repeats else f"{theme}{number}")
            rows.append((f"u{user}", had[-1], 1_700_000_000 + start + 50 * step))
    return rows


def write_files(folder, events, titles=TITLES):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "events.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("user_id", "item_id", "timestamp"), *events])
    lines = [json.dumps({"item_id": key, "title": title}) for key, title in titles.items()]
    (folder / "items.jsonl").write_text("\n".join(lines))
    return folder / "events.csv", folder / "items.jsonl" if titles else None


def train(folder, events, titles=TITLES, report=print, **options):
    """Returns the bundle's path. It trains briefly and without an encoder unless told otherwise."""
    events_file, items_file = write_files(folder, events, titles)
    brief = {"sasrec": 4, "fusion": 4, "dcnv2": 1, "lightgcn": 1}
    options, bundle = {"encoder": "none", "epochs": brief} | options, folder / "shop"
    nextrank.train(events=events_file, items=items_file, out=bundle, report=report, **options)
    return bundle


def read_cases(bundle, retriever="sasrec"):
    lines = (bundle / "cases" / f"{retriever}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def rerank(client, history, candidates, **fields):
    response = client.post("/rerank", json={"history": history, "candidates": candidates, **fields})
    assert response.status_code == 200, response.text
    return response.json()
