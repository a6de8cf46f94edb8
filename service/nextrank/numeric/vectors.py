"""Computes on rows that lie scattered in a large table, without copying them first."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import kernel, leaf


class Rows(NamedTuple):
    """A view of the `places` of `table`. A negative place counts from the end of `others`."""

    table: NDArray[Any]
    others: NDArray[Any]
    places: Ints

    def copied(self) -> NDArray[Any]:
        rows, elsewhere = self.table.take(self.places, axis=0, mode="clip"), self.places < 0
        rows[elsewhere] = self.others[self.places[elsewhere]]
        return rows


@kernel
def row_at(rows: Rows, at: int) -> NDArray[Any]:
    place = rows.places[at]
    row: NDArray[Any] = rows.table[place] if place >= 0 else rows.others[place]
    return row


@kernel
def gathered(rows: Rows, start: int, stop: int) -> NDArray[Any]:
    result = np.empty((stop - start, rows.table.shape[1]), rows.table.dtype)
    _copy(rows, start, result)
    return result


@kernel
def products(probes: Floats, rows: Rows, start: int) -> Floats:
    """Return the dot products with the rows from `start` on, as [probes, rows]."""
    result = np.empty((len(probes), len(rows.places) - start), np.float32)
    _multiply(probes, rows, start, result)
    return result


@leaf
def dot(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@leaf
def _copy(rows: Rows, start: int, result: NDArray[Any]) -> None:
    for at in range(len(result)):
        place = rows.places[start + at]
        source = (rows.table if place >= 0 else rows.others)[place]
        for d in range(len(source)):
            result[at, d] = source[d]


@leaf
def _multiply(probes: Floats, rows: Rows, start: int, result: Floats) -> None:
    """Multiply two probes by four rows at a time, so sums stay in registers and loads overlap."""
    table, others, places = rows.table, rows.others, rows.places[start:]
    last_probe, last = len(probes) - 1, len(places) - 1
    for at in range(0, last + 1, 4):
        second, third, fourth = min(at + 1, last), min(at + 2, last), min(at + 3, last)
        a = (table if places[at] >= 0 else others)[places[at]]
        b = (table if places[second] >= 0 else others)[places[second]]
        c = (table if places[third] >= 0 else others)[places[third]]
        d = (table if places[fourth] >= 0 else others)[places[fourth]]
        for probe in range(0, len(probes), 2):
            xa = xb = xc = xd = ya = yb = yc = yd = np.float32(0)
            following = min(probe + 1, last_probe)
            for axis in range(probes.shape[1]):
                x, y = probes[probe, axis], probes[following, axis]
                xa, ya = xa + x * a[axis], ya + y * a[axis]
                xb, yb = xb + x * b[axis], yb + y * b[axis]
                xc, yc = xc + x * c[axis], yc + y * c[axis]
                xd, yd = xd + x * d[axis], yd + y * d[axis]
            xs, ys = result[probe], result[following]
            xs[at], xs[second], xs[third], xs[fourth] = xa, xb, xc, xd
            ys[at], ys[second], ys[third], ys[fourth] = ya, yb, yc, yd
