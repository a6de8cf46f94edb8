from threading import Event

import numpy as np
import pytest

from nextrank.errors import DeadlineError
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemData, ItemText, Mention
from nextrank.schema.stored_items import StoredItems
from nextrank.text.table import TextTable


def titled(**titles):
    return {key: ItemData(ItemText(title)) for key, title in titles.items()}


FILE = titled(b="bbbb", added="ccc")
CATALOG = Catalog(StoredItems.pack(["a", "b", "blank"], titled(a="a", b="bb")), FILE)


@pytest.fixture
def computed():
    return []


@pytest.fixture
def table(computed):
    def lengths(texts):
        computed.extend(text.title for text in texts)
        return np.array([[len(text.title)] for text in texts])

    pinned = [item.text for item in FILE.values()]
    table = TextTable(lengths, np.array([[1], [2], [0]]), pinned, 2, print)
    computed.clear()
    return table


def inline(*titles):
    return CATALOG.items(Entries.of([Mention(title, ItemText(title)) for title in titles]))


def test_only_text_from_the_request_is_computed(table, computed):
    items = CATALOG.items(Entries(["a", "b", "added", "blank", "unknown"])) + inline(*["xxxxx"] * 2)
    assert table.rows(items)[:, 0].tolist() == [1, 4, 3, 0, 0, 5, 5]
    assert computed == ["xxxxx"]


def test_the_cache_is_bounded_and_can_be_bypassed(table, computed):
    assert table.rows(inline("x", "yy", "zzz"))[:, 0].tolist() == [1, 2, 3]
    table.rows(inline("zzz", "x"))
    table.rows(inline("zzz"), use_cache=False)
    assert computed == ["x", "yy", "zzz", "x", "zzz"]


def test_nothing_is_computed_for_a_caller_who_left(table, computed):
    left = Event()
    left.set()
    with pytest.raises(DeadlineError):
        table.rows(inline("x"), abandoned=left)
    assert computed == []
