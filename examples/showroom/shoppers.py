"""Made-up shoppers, and how much each of them likes each item of the example catalog."""

import json
from pathlib import Path

CATALOG = Path(__file__).resolve().parents[1] / "catalog.jsonl"
ITEMS = {item["item_id"]: item for item in map(json.loads, CATALOG.read_bytes().splitlines())}

# A hobby's items are bought together. The ranker is never told this, and has to learn it.
HOBBIES = {
    "espresso": "espresso-machine coffee-grinder coffee-beans milk-jug tamper descaler",
    "filter coffee": "pour-over paper-filters kettle french-press coffee-grinder coffee-beans",
    "camping": "tent-2p tent-family tent-stakes sleeping-bag sleeping-pad camp-stove headlamp",
    "hiking": "backpack-50l trekking-poles water-filter headlamp camp-stove tent-2p",
    "console": "console controller charging-dock console-ssd adventure-game hdmi-cable",
    "racing": "racing-game racing-wheel gaming-monitor gaming-headset hdmi-cable",
    "vegetables": "tomato-seeds seed-trays potting-soil plant-food raised-bed watering-can",
    "flowers": "pruning-shears garden-gloves trowel garden-hose watering-can",
    "printing": "laser-printer toner printer-paper stapler notebook",
    "desk": "standing-desk office-chair monitor-arm keyboard desk-lamp notebook",
    "puppy": "dog-crate puppy-treats chew-toy dog-bed dog-bowl dog-food",
    "dog walks": "dog-leash dog-harness ball-launcher grooming-brush dog-food",
}
HOBBIES = {hobby: ids.split() for hobby, ids in HOBBIES.items()}
SUPPLIES = {"coffee-beans", "paper-filters", "descaler", "potting-soil", "plant-food"}
SUPPLIES |= {"tomato-seeds", "toner", "printer-paper", "notebook", "dog-food", "puppy-treats"}

# Each query is typed by someone who wants one of these items.
SEARCHES = {
    "coffee": "coffee-beans coffee-grinder french-press pour-over",
    "espresso": "espresso-machine tamper descaler",
    "filter": "paper-filters water-filter",
    "kettle": "kettle",
    "tent": "tent-2p tent-family tent-stakes",
    "sleeping bag": "sleeping-bag",
    "torch": "headlamp",
    "rucksack": "backpack-50l",
    "controller": "controller charging-dock",
    "game": "racing-game adventure-game",
    "monitor": "gaming-monitor monitor-arm",
    "compost": "potting-soil",
    "tomato": "tomato-seeds plant-food",
    "gloves": "garden-gloves",
    "hose": "garden-hose",
    "printer": "laser-printer printer-paper toner",
    "desk": "standing-desk desk-lamp",
    "chair": "office-chair",
    "dog food": "dog-food puppy-treats",
    "dog toy": "chew-toy ball-launcher",
    "leash": "dog-leash dog-harness",
    "dog bed": "dog-bed",
}
SEARCHES = {query: ids.split() for query, ids in SEARCHES.items()}
NOT_SOLD = {"gift voucher": 8, "aquarium": 5, "hammock": 3, "lawn mower": 2, "sofa": 1}


def go_together(one, other):
    return any(one in ids and other in ids for ids in HOBBIES.values())


class Shopper:
    """A shopper has hobbies, and remembers what they have bought."""

    def __init__(self, user_id, hobbies, strays=True):
        self.id, self.strays = user_id, strays
        self.wanted = {item for hobby in hobbies for item in HOBBIES[hobby]}
        self.departments = {ITEMS[item]["main_category"] for item in self.wanted}
        self.owned = set()
        self.to_return = []

    def would_open(self, item):
        """A shopper who does not stray opens only the items of their own departments."""
        return item in ITEMS and (self.strays or ITEMS[item]["main_category"] in self.departments)

    def liking(self, item):
        """Return a number from 0 to 1. An item that a user added to the catalog gets the least."""
        if item in self.owned and item not in SUPPLIES:
            return 0.1
        if item in self.wanted:
            return 1.0
        return 0.2 if ITEMS.get(item, {}).get("main_category") in self.departments else 0.02
