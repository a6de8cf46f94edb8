"""A made-up market whose choices follow rules that only times, attributes and context reveal."""

import json

import numpy as np
import polars as pl

from nextrank import train

START, HOUR = 1_700_000_000, 3600
BRANDS = ("acme", "bolt", "core", "dune")
ITEMS = {
    f"i{number}": {"brand": BRANDS[number % 4], "price": float(5 + 7 * number % 90)}
    for number in range(80)
}


def history(seed=0, users=120, visits=1800):
    """Events and cases. Users keep to a brand, phones favour cheap items, `score` is informative,
    and one item is the craze of each stretch of hours."""
    rng, ids = np.random.default_rng(seed), list(ITEMS)
    events, cases = [], []
    for visit in range(visits):
        user, time = int(rng.integers(users)), START + 600 * visit
        device, craze = str(rng.choice(["phone", "desk"])), ids[visit // 40 * 7 % len(ids)]
        listed = list(dict.fromkeys([*rng.choice(ids, 11).tolist(), craze]))
        rng.shuffle(listed)
        scores = rng.normal(size=len(listed))
        appeal = scores + rng.gumbel(size=len(listed)) * 0.6
        for at, name in enumerate(listed):
            appeal[at] += 2 * (ITEMS[name]["brand"] == BRANDS[user % 4]) + 2.5 * (name == craze)
            appeal[at] += (ITEMS[name]["price"] - 50) / 25 * (1 if device == "desk" else -1)
        chosen = listed[appeal.argmax()]
        events.append((f"u{user}", chosen, time + 5, "purchase"))
        events.append((f"u{user}", str(rng.choice(ids)), time + 5, "view"))
        retrieved = [{"id": i, "score": round(s, 3)} for i, s in zip(listed, scores, strict=True)]
        case = {"user_id": f"u{user}", "time": time, "context": {"device": device}}
        cases.append(case | {"retrieved": retrieved, "targets": [chosen]})
    return events, cases


def train_on(folder, events, cases=None, **options):
    """Returns the bundle's path and the figures."""
    folder.mkdir(parents=True, exist_ok=True)
    if cases:
        options["cases"] = folder / "cases.jsonl"
        options["cases"].write_text("\n".join(map(json.dumps, cases)))
    columns = ["user_id", "item_id", "timestamp", "event_type"]
    items = [{"item_id": name, "title": f"thing {name}", **ITEMS[name]} for name in ITEMS]
    figures = train(
        events=pl.DataFrame(events, columns, orient="row"),
        items=pl.DataFrame(items),
        out=folder / "market",
        **{"encoder": "none", "epochs": {"sasrec": 1, "fusion": 4}} | options,
    )
    return folder / "market", figures
