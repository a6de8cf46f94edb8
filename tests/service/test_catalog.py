"""The catalog's layers and a request's columns, against plain dictionaries."""

import random

import orjson

from nextrank.schema import catalog as catalog_module
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.id_index import IdIndex
from nextrank.schema.items import NO_ROW, ItemData, ItemText, Mention
from nextrank.schema.stored_items import StoredItems

IDS = list("abcdefgh")


def some_item(rng):
    text = ItemText(rng.choice(["", "x", "y}"]), description=rng.choice(["", "z}}"]))
    values = {"price": rng.randrange(3), "tags": ("t",), "new": False}
    return ItemData(text, dict(rng.sample(sorted(values.items()), rng.randrange(3))))


def some_items(rng):
    return {key: some_item(rng) for key in rng.sample(IDS, rng.randrange(5))}


def over(item, below):
    below = below or ItemData()
    return ItemData(item.text.over(below.text), {**below.attributes, **item.attributes})


def assert_holds(catalog, known, stored, rng):
    assert (sorted(catalog.ids()), len(catalog)) == (sorted(known), len(known))
    assert [key in catalog for key in IDS] == [key in known for key in IDS]
    sent = [Mention(key, *rng.choice([ItemData(), some_item(rng)])) for key in IDS]
    items, places = catalog.items(Entries.of(sent)), rng.choices(range(len(IDS)), k=5)
    items = items[2:4] + items.take(places)
    for at, mention in enumerate(sent[2:4] + [sent[place] for place in places]):
        text, attributes = over(mention, known.get(mention.id))
        row = list(stored).index(mention.id) if mention.id in known.keys() & stored else NO_ROW
        assert (items.ids[at], items.rows[at]) == (mention.id, row)
        assert (items.text(at), items.attributes(at)) == (text, attributes)
        assert items.has_text[at] != text.is_blank


def test_every_snapshot_keeps_its_layers_merged(monkeypatch):
    monkeypatch.setattr(catalog_module, "RECENT_CHANGES", 3)
    for rng in map(random.Random, range(40)):
        stored, file = some_items(rng), some_items(rng)
        base = stored | {key: over(item, stored.get(key)) for key, item in file.items()}
        snapshots = [(Catalog(StoredItems.pack(list(stored), stored), file), base)]
        for _ in range(6):
            catalog, known = snapshots[-1]
            changes = some_items(rng) | {rng.choice(IDS): None}
            known = known | {
                key: item and over(item, known.get(key) or base.get(key))
                for key, item in changes.items()
            }
            known = {key: item for key, item in known.items() if item}
            snapshots.append((catalog.with_changes(changes), known))
        for catalog, known in snapshots:
            assert_holds(catalog, known, stored, rng)


def test_ids_find_the_rows_that_a_dict_gives():
    for rng in map(random.Random, range(200)):
        letters = rng.choice(["ab", "abé\ud800", "ab\0"])
        words = ["".join(rng.choices(letters, k=rng.randrange(5))) for _ in range(30)]
        stored = list(dict.fromkeys(words[: rng.randrange(20)]))
        asked = rng.choices([*words, "a\0b"], k=rng.randrange(8))
        plain = [stored.index(key) if key in stored else NO_ROW for key in asked]
        assert IdIndex(stored).find(asked).tolist() == plain


def test_an_item_without_attributes_keeps_the_line_of_format_1():
    stored = StoredItems.pack(["a", "b"], {"b": ItemData(attributes={"tags": ("x",), "n": 1})})
    first = orjson.loads(stored.lines.tobytes().splitlines()[0])
    assert list(first) == ["item_id", "title", "main_category", "categories", "description"]
    assert stored.attribute_names == {"tags", "n"}
