"""Keeps each sheet of sums in the store, as numbered parts that add up to it.

A commit adds a small part. Now and then one merges the parts, so that a sheet stays quick to read.
"""

import time
from collections.abc import Iterator, Mapping
from itertools import chain, groupby, islice
from operator import itemgetter

from msgspec.json import decode, encode  # orjson stops at 64 bits, which money can exceed

from nextrank.live.records import owner_of
from nextrank.live.stores import decoded, owned_pages
from nextrank.live.stores.base import Log, Owned, Record, Store, StoreError
from nextrank.outcomes.sums import Sheet

MOST_UNMERGED = READ_AT_ONCE = 16
PART_ENTRIES = 400  # adding one part holds up rankings for about a tenth of a millisecond
REST_S_A_BYTE, LONGEST_REST_S = 1e-7, 0.5  # a rest is about four times as long as the work
ATTEMPTS = 5

Part = Mapping[str, Mapping[str, int]]


def read_sheet(store: Store, *names: str) -> Sheet:
    """Return a sheet, or the sum of several. It rests often, so that rankings have the GIL."""
    bodies = [body for name in names for body in _bodies(store, name)]
    sheet = Sheet()
    for body in bodies:
        sheet.add(decode(body))
        time.sleep(min(len(body) * REST_S_A_BYTE, LONGEST_REST_S / len(bodies)))
    return sheet


def adding(store: Store, name: str, more: Sheet) -> tuple[list[Record], list[Owned]]:
    """Return what a write must add and erase so that the sheet has `more`."""
    owner, keys = owner_of(name), _keys(store, name)
    generation = keys[0][0] if keys else 0
    merged = sum(is_merged for _, _, is_merged in keys)
    if len(keys) - merged < max(MOST_UNMERGED, merged):
        first, is_merged, erased = len(keys), False, []
    else:
        more, generation = Sheet([*map(decode, _bodies(store, name)), more]), generation + 1
        first, is_merged, erased = 0, True, [(Log.SUMS, owner)]
    records = [
        Record(Log.SUMS, owner, encode([generation, number, is_merged]), encode(part))
        for number, part in enumerate(_parts(more), first)
    ]
    return records, erased


def _bodies(store: Store, name: str) -> list[bytes]:
    for _ in range(ATTEMPTS):
        numbers = _keys(store, name)
        keys = [(owner_of(name), encode(key)) for key in numbers]
        groups = (keys[at : at + READ_AT_ONCE] for at in range(0, len(keys), READ_AT_ONCE))
        bodies = [body for group in groups for body in store.find(Log.SUMS, group) if body]
        # A merge meanwhile takes parts away.
        if len(bodies) == len(keys) and (not numbers or numbers[-1][1] == 0):
            return bodies
    raise StoreError from TimeoutError("the sums changed each time that they were read")


def _keys(store: Store, name: str) -> list[list[int]]:
    """Return each part's generation, its number, and whether it is merged, the newest first."""
    found = owned_pages(store, Log.SUMS, owner_of(name))
    return list(chain.from_iterable(decoded(page.joined) for page in found))


def _parts(sheet: Sheet) -> Iterator[Part]:
    entries = ((table, name, n) for table in sheet for name, n in sheet[table].items() if n)
    while some := list(islice(entries, PART_ENTRIES)):
        tables = groupby(some, itemgetter(0))
        yield {table: {name: n for _, name, n in rows} for table, rows in tables}
