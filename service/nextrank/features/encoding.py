"""Encodes attributes as flat arrays: numbers as they are, and strings as hashes."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextrank.features.layout import Columns
from nextrank.numeric.arrays import Floats
from nextrank.schema.columns import Items
from nextrank.schema.items import MISSING, Attributes, ItemText, Value
from nextrank.schema.stored_items import StoredItems

Hashes = NDArray[np.uint32]  # padded with zeros
COMMON_VALUES = 32
MOST_LABELS = 8
LARGEST = 1e30
_NO_TEXT = {"categories": MISSING, "main_category": MISSING}


class Encoded(NamedTuple):
    numbers: Floats  # [items, attributes], NaN where missing
    labels: Hashes  # [items, attributes, values]


def choose_columns(records: Iterable[Attributes]) -> Columns:
    """Make each attribute a number or a label column, according to most of its values."""
    numbers: Counter[str] = Counter()
    texts: Counter[str] = Counter()
    values: defaultdict[str, Counter[str]] = defaultdict(Counter)
    longest = 1
    for record in records:
        for name, value in record.items():
            if isinstance(value, str | tuple):
                texts[name] += 1
                values[name].update(listed := as_labels(value))
                longest = max(longest, len(listed))
            else:
                numbers[name] += 1
    return Columns(
        numbers=sorted(name for name in numbers if numbers[name] >= texts[name]),
        labels={
            name: [text for text, count in values[name].most_common(COMMON_VALUES) if count > 2]
            for name in sorted(texts)
            if texts[name] > numbers[name]
        },
        labels_kept=min(longest, MOST_LABELS),
    )


def blank(columns: Columns, count: int) -> Encoded:
    return Encoded(
        np.full((count, len(columns.numbers)), np.nan, np.float32),
        np.zeros((count, len(columns.labels), columns.labels_kept), np.uint32),
    )


def overwrite(encoded: Encoded, columns: Columns, records: Mapping[int, Attributes]) -> Encoded:
    """Write each record into the row that it is keyed by, in place, and return `encoded`."""
    for column, name in enumerate(columns.numbers):
        if given := {row: record[name] for row, record in records.items() if name in record}:
            encoded.numbers[list(given), column] = list(map(as_number, given.values()))
    for column, name in enumerate(columns.labels):
        if given := {row: record[name] for row, record in records.items() if name in record}:
            hashes = [_hashes(value, columns.labels_kept) for value in given.values()]
            encoded.labels[list(given), column] = hashes
    return encoded


def of_records(columns: Columns, records: Sequence[Attributes]) -> Encoded:
    return overwrite(blank(columns, len(records)), columns, dict(enumerate(records)))


def stored_attributes(stored: StoredItems, names: Collection[str]) -> list[Attributes]:
    """Return each item's values of these attributes, and then a blank record for UNKNOWN."""
    records: list[Attributes] = [{}] * (len(stored.ids) + 1)
    for row in range(len(stored.ids) if names else 0):
        found = {**text_attributes(stored.text(row)), **stored.attributes(row)}
        records[row] = {name: value for name, value in found.items() if name in names}
    return records


def of_items(stored: Encoded, columns: Columns, items: Items) -> Encoded:
    """Encode the items' attributes. `stored` has a row per bundle item, then a blank one."""
    encoded = Encoded(stored.numbers[items.rows], stored.labels[items.rows])
    if items.own_texts and columns.labels:
        texts = {place: _NO_TEXT | text_attributes(text) for place, text in items.own_texts.items()}
        overwrite(encoded, columns, texts)
    return overwrite(encoded, columns, items.own_attributes) if items.own_attributes else encoded


def text_attributes(text: ItemText) -> dict[str, Value]:
    """Return the fields of an item's text that can be learned from as attributes too."""
    fields: Attributes = {"categories": text.categories, "main_category": text.main_category}
    return {name: value for name, value in fields.items() if value}


def label_hash(text: str) -> int:
    return zlib.crc32(text.encode()) or 1


def as_labels(value: Value) -> tuple[str, ...]:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, tuple) else (str(value),)


@lru_cache(4096, typed=True)
def _hashes(value: Value, count: int) -> tuple[int, ...]:
    return (*map(label_hash, dict.fromkeys(as_labels(value))), *[0] * count)[:count]


def as_number(value: Value) -> float:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return number if abs(number) < LARGEST else math.nan
