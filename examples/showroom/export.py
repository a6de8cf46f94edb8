"""Writes the export of the shop's events from before it had nextrank."""

import csv
import random
from datetime import UTC, datetime

from examples.showroom.shoppers import ITEMS, SEARCHES

COLUMNS = ["user_id", "item_id", "type", "time", "quantity", "value", "order_id", "query"]


def old_page(scenario, request):
    """The old site shows the department at hand in no particular order, and searches well."""
    rng = random.Random(request["time"])
    if scenario == "search":
        ids = SEARCHES.get(request["query"], [])
    elif at_hand := request.get("item_id") or request.get("cart", [None])[0]:
        department = ITEMS[at_hand]["main_category"]
        ids = [id_ for id_, item in ITEMS.items() if item["main_category"] == department]
    else:
        ids = list(ITEMS)
    return rng.sample(ids, min(len(ids), 10)), None


def write_export(path, crowd, since, until):
    """Write the period's events as CSV, and return how many there are."""
    events = [event for visit in crowd.visits(since, until, old_page) for event in visit]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        for event in events:
            time = datetime.fromtimestamp(event["time"], UTC)
            writer.writerow(event | {"time": f"{time:%Y-%m-%dT%H:%M:%SZ}"})
    return len(events)
