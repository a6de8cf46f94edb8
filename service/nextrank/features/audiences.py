"""Sorts users into audiences: those who share a value, or a range, of one attribute."""

import math
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from nextrank.features.encoding import as_labels, as_number, choose_columns
from nextrank.numeric.arrays import Ints
from nextrank.schema.items import Attributes

# For each user attribute, the edges of its ranges, or None if it holds labels.
Ranges = dict[str, list[float] | None]
VALUES_READ = 3  # of a list
RANGES, FEW_NUMBERS = 6, 64  # with so few distinct numbers, each is a code and its own audience


def choose_ranges(names: Iterable[str], users: Sequence[Attributes]) -> Ranges:
    columns, ranges = choose_columns(users), Ranges()
    for name in (name for name in names if name in columns.names):
        numbers = np.array([as_number(user[name]) for user in users if name in user])
        numbers, ranges[name] = numbers[~np.isnan(numbers)], None
        if name in columns.numbers and len(np.unique(numbers)) > FEW_NUMBERS:
            ranges[name] = np.unique(np.quantile(numbers, np.arange(1, RANGES) / RANGES)).tolist()
    return ranges


def audiences_of(ranges: Ranges, attributes: Attributes) -> Ints:
    """Return the user's audiences as [attributes, VALUES_READ] hashes, padded with zeros."""
    found = np.zeros((len(ranges), VALUES_READ), np.int64)
    for row, (name, edges) in enumerate(ranges.items()):
        if (value := attributes.get(name)) is None:
            continue
        if edges is None:
            for at, label in enumerate(sorted(set(as_labels(value)))[:VALUES_READ]):
                found[row, at] = _hash(name, label[:256])
        elif not math.isnan(number := as_number(value)):
            found[row, 0] = _hash(name, str(bisect_right(edges, number)))
    return found


@lru_cache(4096)
def _hash(name: str, label: str) -> int:
    return zlib.crc32(f"{name}\0{label.strip().casefold()}".encode()) >> 1 or 1
