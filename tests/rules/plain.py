"""The rules as the manual states them, an item at a time, and random shops to try them on."""

import math
import operator
from collections import Counter

from nextrank.schema.items import ItemData, ItemText

VALUES = {
    "price": [0, 1, 5, 5.0, 19.9, 50, 120],
    "in_stock": [True, False],
    "brand": ["Acme", "Bolt", "Core"],
    "tags": [("a",), ("a", "b"), ("b", "c", "c")],
    "mixed": [True, False, 0, 1, "1", ("1", "x"), 2.5],
}
CATEGORIES = ["Sale", "Tents", "Stoves"]
WORDS = ["red", "blue", "tent", "stove", "small", "large"]


def held(value):
    """A value's parts, each with whether it is a boolean, since True equals 1 in Python."""
    parts = () if value is None else value if isinstance(value, tuple) else (value,)
    return {(part, isinstance(part, bool)) for part in parts}


def meets(item, conditions):
    return all(
        _holds(item.get(name), op, operand)
        for name, test in conditions.items()
        for op, operand in (test if isinstance(test, dict) else {"eq": test}).items()
    )


def _holds(value, op, operand):
    if op == "exists":
        return (value is not None) == operand
    if op in ("lt", "lte", "gt", "gte"):
        compare = getattr(operator, op.replace("te", "e"))
        return type(value) in (int, float) and compare(value, operand)
    wanted = held(tuple(operand) if isinstance(operand, list) else operand)
    return bool(held(value) & wanted) == (op in ("eq", "in"))


def removed_by(item, rules, history):
    """`history` holds pairs of an id and a type."""
    seen = rules.get("exclude_seen", [])
    if not meets(item, rules.get("filter", {})):
        return "filter"
    if item["id"] in rules.get("exclude", ()):
        return "exclude"
    if any(key == item["id"] and (seen is True or kind in seen) for key, kind in history):
        return "exclude_seen"
    return None


def boosted(items, boosts):
    def key(place):
        by = math.prod(boost["by"] for boost in boosts if meets(items[place], boost["where"]))
        return (place + 1) / by, -by

    return [items[place] for place in sorted(range(len(items)), key=key)]


def diversity_cost(place, traits, above, diversity):
    shares = [len(traits & other) / math.sqrt(len(traits) * len(other) or 1) for other in above]
    return (1 - diversity) * math.log(place + 1) + diversity * 5 * max(shares, default=0)


def capped(items, caps):
    def fits(item, cap):
        window = placed[max(len(placed) + 1 - cap.get("window", len(items)), 0) :]
        counts = Counter(part for other in window for part in held(other.get(cap["attribute"])))
        return all(counts[part] < cap["count"] for part in held(item.get(cap["attribute"])))

    placed, left = [], list(items)
    while left:
        placed.append(next((i for i in left if all(fits(i, cap) for cap in caps)), left[0]))
        left.remove(placed[-1])
    return placed


def random_item(rng):
    text = ItemText(
        " ".join(rng.sample(WORDS, rng.randint(0, 3))),
        categories=tuple(rng.sample(CATEGORIES, rng.randint(0, 2))),
    )
    attributes = {name: rng.choice(some) for name, some in VALUES.items() if rng.random() < 0.7}
    return ItemData(text, attributes)


def flat(item_id, *layers):
    """What rules see of an item, from its sources with the winner last."""
    item = {"id": item_id}
    for layer in filter(None, layers):
        text = {"title": layer.text.title, "categories": layer.text.categories}
        item |= {**layer.attributes, **{name: value for name, value in text.items() if value}}
    return item


def random_conditions(rng):
    def scalar(name):
        value = rng.choice(VALUES.get(name, CATEGORIES))
        return value[0] if isinstance(value, tuple) else value

    def test(name):
        tests = [
            scalar(name),
            {rng.choice(["eq", "ne"]): scalar(name)},
            {rng.choice(["in", "not_in"]): [scalar(name) for _ in range(rng.randint(0, 3))]},
            {"exists": rng.random() < 0.7},
        ]
        if name in ("price", "mixed"):
            tests += [{rng.choice(["lt", "lte"]): 50, rng.choice(["gt", "gte"]): 1}] * 2
        return rng.choice(tests)

    names = rng.sample([*VALUES, "categories", "absent"], rng.randint(0, 2))
    return {name: test(name) for name in names}


def random_rules(rng, ids):
    def cap():
        window = {"window": rng.randint(1, 8)} if rng.random() < 0.7 else {}
        attribute = rng.choice([*VALUES, "categories", "title"])
        return {"attribute": attribute, "count": rng.randint(1, 3), **window}

    def several(make):
        return [make() for _ in range(rng.randint(1, 3))]

    rules = {
        "filter": random_conditions(rng),
        "exclude": rng.sample(ids, 3),
        "exclude_seen": rng.choice([True, ["purchase"]]),
        "boost": several(lambda: {"where": random_conditions(rng), "by": rng.choice([0.5, 2, 4])}),
        "diversity": rng.choice([0.1, 0.3, 1]),
        "max_per": several(cap),
        "pin": several(lambda: {"id": rng.choice(ids), "position": rng.randint(1, 12)}),
    }
    return {name: rule for name, rule in rules.items() if rng.random() < 0.5}
