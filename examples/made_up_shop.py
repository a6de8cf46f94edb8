"""Writes the export of a made-up grocer, for the go-live guide. Usage: made_up_shop.py FOLDER

Customers rebuy, keep to a brand and a budget, and follow the craze of the week. The shop's
retriever knows only which aisles they like. Figures from this data say nothing about a real shop.
"""

import csv
import json
import random
import sys
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

AISLES = {
    "Drinks": ["coffee", "green tea", "cocoa", "apple juice", "lemonade"],
    "Pantry": ["rice", "pasta", "olive oil", "lentils", "honey"],
    "Snacks": ["almonds", "crackers", "dark chocolate", "popcorn", "raisins"],
    "Household": ["dish soap", "sponges", "bin bags", "candles", "paper towels"],
}
BRANDS = ["Alder", "Birch", "Cedar", "Maple", "Rowan"]
CUSTOMERS, VISITS, LIST_SIZE = 100, 800, 20
START, END = datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 4, 1, tzinfo=UTC)
LISTS_FROM, TEST_FROM = datetime(2024, 2, 20, tzinfo=UTC), datetime(2024, 3, 18, tzinfo=UTC)

rng = random.Random(0)


def make_products():
    kinds = [(aisle, kind) for aisle in AISLES for kind in AISLES[aisle]]
    return [
        {
            "sku": f"P{number:03}",
            "name": f"{brand} {kind}",
            "category": aisle,
            "brand": brand,
            "price": round(rng.uniform(1, 15), 2),
        }
        for number, ((aisle, kind), brand) in enumerate(product(kinds, BRANDS), 1)
    ]


class Customer:
    def __init__(self, number):
        self.id, self.bought = f"C{number:03}", set()
        self.brand, self.budget = rng.choice(BRANDS), rng.uniform(3, 12)
        self.taste = {aisle: rng.gauss(0, 1) for aisle in AISLES}

    def appeal(self, item, craze):
        return (
            self.taste[item["category"]]
            + 1.5 * (item["brand"] == self.brand)
            + 1.5 * (item["sku"] in self.bought)
            + 2.0 * (item is craze)
            - 0.2 * abs(item["price"] - self.budget)
            + rng.gauss(0, 0.7)
        )


def make_visits(products):
    """Yields each visit's moment, its list and its events."""
    customers = [Customer(number) for number in range(1, CUSTOMERS + 1)]
    crazes = rng.sample(products, (END - START).days // 7 + 1)
    for visit in range(VISITS):
        moment = START + (END - START) * visit / VISITS
        customer, craze = rng.choice(customers), crazes[(moment - START).days // 7]
        scored = [(customer.taste[item["category"]] + rng.gauss(0, 2), item) for item in products]
        top = sorted(scored, key=lambda pair: -pair[0])[:LIST_SIZE]
        liked = sorted((item for _, item in top), key=lambda item: -customer.appeal(item, craze))
        viewed, basket = liked[:3], [item["sku"] for item in liked[: rng.randint(1, 2)]]
        customer.bought.update(basket)
        case = {
            "user_id": customer.id,
            "time": after(moment, 0),
            "retrieved": [{"id": item["sku"], "score": round(score, 2)} for score, item in top],
            "targets": basket,
        }
        events = [(customer.id, item["sku"], after(moment, 1), "view") for item in viewed]
        events += [(customer.id, sku, after(moment, 5), "purchase") for sku in basket]
        yield moment, case, events


def after(moment, minutes):
    return f"{moment + timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%SZ}"


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def main(folder):
    products = make_products()
    events, lists = [], {"past": [], "test": []}
    for moment, case, happened in make_visits(products):
        events += happened
        if moment >= LISTS_FROM:
            lists["past" if moment < TEST_FROM else "test"].append(json.dumps(case) + "\n")
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "events.csv", ["customer_id", "sku", "timestamp", "event_type"], events)
    write_csv(folder / "products.csv", list(products[0]), [item.values() for item in products])
    for name, lines in lists.items():
        (folder / f"lists-{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    print(f"Wrote a made-up shop to {folder}: {len(products)} products and {len(events):,} events.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
