"""A made-up shop with visitors, logins, shared devices, orders and returns."""

import random

import polars as pl

from nextrank import train

START, HOUR = 1_700_000_000, 3600
COUNTRIES = ("DE", "FR", "NO")
ITEMS = {f"i{n}": {"title": f"thing {n} kind {n % 3}", "price": 2.5 + n} for n in range(30)}
FIELDS = {
    **dict.fromkeys(("user_id", "anonymous_id", "item_id", "type", "order_id", "query"), pl.String),
    **dict.fromkeys(("time", "quantity", "value"), pl.Float64),
}


def country_of(user_id):
    return COUNTRIES[int(user_id[1:]) % 3]


def visits(seed, count, start=START, users=60):
    """Return events as `/events` takes them. A user's items follow their country."""
    rng, events, bought = random.Random(seed), [], {}
    for visit in range(count):
        number, time = rng.randrange(users), start + 900 * visit
        user = f"u{number}"
        device = rng.choice([f"phone{number}", f"family{number // 3}", f"once{seed}-{visit}"])
        liked = [key for at, key in enumerate(ITEMS) if at % 3 == number % 3 or rng.random() < 0.1]
        for step, key in enumerate(rng.sample(liked, rng.randrange(4))):
            kind = rng.choice(["view", "click", "cart"])
            query = {"query": "red mug"} if kind == "click" else {}
            seen = {"item_id": key, "type": kind, "time": time + step // 2}
            events.append({"anonymous_id": device, **seen, **query})
        who = rng.choice([{"anonymous_id": device}, {"user_id": user}] + [None] * 3)
        who = who or {"user_id": user, "anonymous_id": device}
        for order in range(rng.choice([0, 1, 1, 1, 2])):
            lag = rng.choice([0, 0, 2])  # an order's lines may each have their own time
            for line, key in enumerate(rng.sample(liked, rng.randint(1, 3))):
                quantity = rng.randint(1, 3)
                amounts = {"quantity": quantity, "value": quantity * ITEMS[key]["price"]}
                bill = {"order_id": f"o{seed}-{visit}-{order}", "time": time + 60 + lag * line}
                events.append(event := who | {"item_id": key, "type": "purchase"} | amounts | bill)
                bought.setdefault(user, []).append(event)
        if "user_id" in who and bought.get(user) and rng.random() < 0.3:
            line = bought[user].pop(rng.randrange(len(bought[user])))
            undone = {name: line[name] for name in ("item_id", "quantity", "value", "order_id")}
            events.append(who | undone | {"type": "return", "time": time + 120})
    return events


def frame(events):
    return pl.DataFrame(
        [[event.get(name) for name in FIELDS] for event in events], FIELDS, orient="row"
    )


def items():
    return pl.DataFrame([{"id": key, **fields} for key, fields in ITEMS.items()])


def users(count=60):
    return pl.DataFrame([{"id": f"u{n}", "country": country_of(f"u{n}")} for n in range(count)])


PAST = visits(0, 900)
NOW = PAST[-1]["time"] + HOUR


def train_on(folder, events=PAST, **options):
    usual = {
        "items": items(),
        "users": users(),
        "user_attributes": "country",
        "target_types": "purchase",
        "holdout": "none",
        "encoder": "none",
        "epochs": {"sasrec": 1, "fusion": 4},
    }
    train(events=frame(events), out=folder / "storefront", **usual | options)
    return folder / "storefront"
