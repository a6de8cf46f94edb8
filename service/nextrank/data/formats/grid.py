"""Rows of cells under a header, as CSV files and sheets hold them."""

import json
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import NamedTuple

import polars as pl

from nextrank.data.columns import EmptyError, places_of
from nextrank.data.formats.records import Flattener
from nextrank.data.options import Report
from nextrank.data.table import Table, TableSpec

HEADER_WITHIN = 50  # lines
BATCH = 5000  # rows

Batch = tuple[Sequence[int], list[list[str]]]  # places and rows


class Header(NamedTuple):
    line: int  # the rows follow it
    names: list[str]
    separator: str = ""


def find_header(candidates: Sequence[Header], layout: TableSpec) -> Header:
    """Of a file's first lines, each split in every way, the first with the most wanted names."""
    if not candidates:
        raise EmptyError("is empty.")
    required = [column for column in layout.columns if column.required]
    by_position = all((column.given or "").isdecimal() for column in required)

    def known(header: Header) -> int:
        names = [name for name in header.names if not name.isdecimal()]
        return sum(column.is_in(names) for column in layout.columns)

    def fit(header: Header) -> tuple[int, int]:
        return known(header), sum(map(bool, header.names))

    # A row of data can hold one such word by chance, as in the category "Product".
    header = max(candidates, key=known)
    if known(header) < 2 or layout.header:
        first = next((other for other in candidates if fit(other)[1] > 1), header)
        header = max((other for other in candidates if other.line == first.line), key=fit)
    if layout.header or by_position:
        header = _without_names(header, candidates, layout)
    for column in required:
        column.check([*header.names, *_paths_into_cells(header, layout)])
    return header


def _without_names(first: Header, candidates: Sequence[Header], layout: TableSpec) -> Header:
    """The first line is data, unless it is all words above digits, or pandas' 0,1,2."""
    count = len(first.names)
    digits_below = any(_has_digits(other) for other in candidates if other.line > first.line)
    is_header = digits_below and not _has_digits(first)
    is_header |= first.names == list(map(str, range(count)))
    is_header |= all(column.tiers(first.names) for column in layout.columns if column.required)
    if is_header and not layout.header:
        return first
    names = [*layout.header, *map(str, range(len(layout.header) + 1, count + 1))]
    return Header(first.line - (not is_header), names, first.separator)


def _has_digits(header: Header) -> bool:
    return bool(re.search(r"\d", "".join(header.names)))


def to_table(
    batches: Iterable[Batch], header: Header, layout: TableSpec, report: Report, unit: str
) -> Table:
    width = len(header.names)
    paths = _paths_into_cells(header, layout)
    kept = [
        at
        for at, name in enumerate(header.names)
        if layout.keeps(name) or str(at + 1) in layout.named or at in paths.values()
    ]
    schema = {str(at): pl.String() for at in kept} | {"place": pl.UInt32(), "long": pl.Boolean()}
    frames = [pl.DataFrame(schema=schema)]
    for places, rows in batches:
        filled, too_long = list(map(any, rows)), [False] * len(rows)
        if set(map(len, rows)) != {width}:
            too_long = [bool("".join(row[width:]).strip()) for row in rows]
            rows = [row + [""] * (width - len(row)) for row in rows]
        columns = [list(map(itemgetter(at), rows)) for at in kept]
        frame = pl.DataFrame([*columns, list(places), too_long], schema, orient="col")
        frames.append(frame if all(filled) else frame.filter(pl.Series(filled)))
    table = Table(pl.concat(frames), header.names, report, unit)
    table.skip(pl.col("long"), "with more fields than the header (an unquoted separator?)")
    if kept and not header.names[kept[0]].isdecimal():
        repeats = (pl.col(str(at)).str.strip_chars(" \ufeff") == header.names[at] for at in kept)
        table.skip(pl.all_horizontal(repeats), "repeating the header")
    table.rows = table.rows.drop("long")
    for path, at in paths.items():
        _add_json_fields(table, at, path, layout)
    return table


def _add_json_fields(table: Table, at: int, path: str, layout: TableSpec) -> None:
    """Add the fields of a column of JSON, read as JSON Lines would be. `path` is among them."""
    if path in table.header:
        return
    parent, flattener = path.partition(".")[0], Flattener(layout, table.report)
    for part in table.rows.iter_slices(BATCH):
        flattener.add({parent: list(map(_decoded, part[str(at)]))}, part["place"])
    found = flattener.finish()[0] if len(table.rows) else {}
    for name, values in ({path: None} | found).items():
        if name not in table.header and (values is not None or name == path):
            column = pl.lit(None, pl.String) if values is None else values
            table.rows = table.rows.with_columns(column.alias(str(len(table.header))))
            table.header = [*table.header, name]


def _decoded(cell: str) -> object:
    try:
        return json.loads(cell, parse_float=Decimal, strict=False)
    except (ValueError, RecursionError):
        return None


def _paths_into_cells(header: Header, layout: TableSpec) -> dict[str, int]:
    """A warehouse exports `properties.sku` as JSON in the column `properties`."""
    paths = [name for name in layout.named if "." in name and not places_of(name, header.names)]
    parents = {path: places_of(path.partition(".")[0], header.names) for path in paths}
    return {path: places[0] for path, places in parents.items() if places and "," not in path}
