import random

import numpy as np
import pytest

from nextrank.backends.resources import Resources
from nextrank.rules.column import AttributeColumn
from nextrank.rules.diversity import diversified
from nextrank.rules.parsing import parse_rules
from nextrank.rules.pins import pinned
from nextrank.rules.rulebook import Rulebook
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.items import Mention
from nextrank.schema.stored_items import StoredItems
from tests.rules import plain

IDS = [f"i{number}" for number in range(60)]


class Shop:
    """Items in a bundle, in a catalog file and in live changes, beside a plain record of them."""

    def __init__(self, rng):
        self.rng, self.live = rng, {}
        self.stored = {key: plain.random_item(rng) for key in IDS[:40]}
        self.file = {key: plain.random_item(rng) for key in IDS[35:45]}
        self.resources = Resources(Catalog(StoredItems.pack(IDS[:40], self.stored), self.file))
        self.rulebook = Rulebook(self.resources)

    def change(self):
        rng = self.rng
        changes = {k: rng.choice([plain.random_item(rng), None]) for k in rng.sample(IDS[25:55], 2)}
        self.resources.catalog = self.resources.catalog.with_changes(changes)
        self.rulebook.index = self.rulebook.index.after(self.resources.catalog, list(changes))
        for key, item in changes.items():
            self.live[key] = item and [*(self.live.get(key) or ()), item]

    def item(self, key, inline=None):
        if (live := self.live.get(key, [])) is None:
            return plain.flat(key, inline)
        return plain.flat(key, self.stored.get(key), self.file.get(key), *live, inline)


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setattr("nextrank.schema.catalog.RECENT_CHANGES", 7)
    return Shop(random.Random(0))


def test_rules_on_inline_catalog_and_live_attributes_agree_with_the_plain_ones(shop):
    rng = shop.rng
    for _ in range(400):
        shop.change()
        pool = rng.choice([IDS, IDS[:25]])  # nothing lies on top of the first items
        ids, rules = rng.sample(pool, rng.randint(0, 25)), plain.random_rules(rng, IDS)
        rules = {name: rule for name, rule in rules.items() if name not in ("diversity", "pin")}
        share = rng.choice([0, 0, 0.2, 1])
        inline = {key: plain.random_item(rng) for key in ids if rng.random() < share}
        history = [(key, rng.choice(["view", "purchase", None])) for key in rng.sample(IDS, 9)]
        sent = Entries.of([Mention(key, *inline[key]) if key in inline else key for key in ids])
        ruling = shop.rulebook.apply(
            parse_rules(rules),
            shop.resources.catalog.items(sent),
            Entries.of([Mention(key, type=kind) for key, kind in history]),
        )

        items = [shop.item(key, inline.get(key)) for key in ids]
        removed = {i["id"]: why for i in items if (why := plain.removed_by(i, rules, history))}
        assert {entry["id"]: entry["rule"] for entry in ruling.removed} == removed
        kept = [items[place] for place in ruling.kept]
        assert len(kept) + len(ruling.removed) == len(ids)
        order = np.array(rng.sample(range(len(kept)), len(kept)), np.int64)
        expected = plain.boosted([kept[place] for place in order], rules.get("boost", ()))
        expected = plain.capped(expected, rules.get("max_per", ()))
        assert [kept[place] for place in ruling.arrange(order)] == expected


def test_a_filter_over_the_changing_catalog_agrees_with_the_plain_one(shop):
    filters = [plain.random_conditions(shop.rng) for _ in range(20)] + [{"id": {"ne": "i3"}}]
    for _ in range(300):
        if shop.rng.random() < 0.3:
            shop.change()
        conditions, index = shop.rng.choice(filters), shop.rulebook.index
        passing = index.passing(parse_rules({"filter": conditions}).filter).nonzero()[0]
        known = shop.resources.catalog.ids()
        expected = {key for key in known if plain.meets(shop.item(key), conditions)}
        assert {index.ids[slot] for slot in passing} == expected


@pytest.mark.parametrize("diversity", [0.05, 0.3, 1.0])
def test_diversity_always_takes_the_item_of_least_cost(diversity):
    rng = random.Random(1)
    sets = [set(rng.sample(range(1, 15), rng.randint(0, 6))) for _ in range(70)]
    traits = np.array([[*each, *[0] * (32 - len(each))] for each in sets], np.uint32)
    order = rng.sample(range(len(sets)), 61)
    left, above = {at: sets[row] for at, row in enumerate(order)}, []
    for chosen in map(order.index, diversified(traits, np.array(order), diversity)):
        costs = {at: plain.diversity_cost(at, each, above, diversity) for at, each in left.items()}
        assert costs[chosen] == pytest.approx(min(costs.values()), abs=1e-5)
        above.append(left.pop(chosen))
    assert not left


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        ({3: 1}, [3, 0, 1, 2, 4]),
        ({0: 4, 4: 2}, [1, 4, 2, 0, 3]),
        ({3: 1, 4: 1, 2: 2}, [3, 2, 4, 0, 1]),
        ({1: 99, 0: 98}, [2, 3, 4, 0, 1]),
        ({0: 9, 1: 5}, [2, 3, 4, 0, 1]),
    ],
)
def test_a_pin_gets_its_position_or_the_nearest_free_one(positions, expected):
    assert pinned([0, 1, 2, 3, 4], positions) == expected


def test_a_column_forgets_the_values_that_live_changes_replaced():
    column = AttributeColumn(2)
    column.put(0, True)
    for stock in range(5000):
        column.put(1, stock)
    assert column.at(np.array([0, 1, -1])).by_item() == [True, 4999, None]
    assert len(column.first(2).values) < 1100
