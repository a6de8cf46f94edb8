"""Groups rows and other things."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from nextrank_bench.results import Row

T = TypeVar("T")
K = TypeVar("K")


def block_of(row: Row) -> tuple[str, ...]:
    """Rows of one block differ only in K and method, and make one table."""
    return row["dataset"], row["retriever"], row["protocol"], row["sample"]


def panel_of(row: Row) -> tuple[object, ...]:
    return *block_of(row), row["k"]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
