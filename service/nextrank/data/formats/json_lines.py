"""JSON Lines, or one JSON array of objects."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

import polars as pl

from nextrank.data.formats.grid import BATCH
from nextrank.data.formats.records import Flattener
from nextrank.data.formats.unpacking import as_text, start_of
from nextrank.data.options import Report
from nextrank.data.table import Table, TableSpec
from nextrank.errors import DataError

# Decimals, since a float would round a long id. pandas writes a missing value as NaN.
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, strict=False)
_ADVICE = "Save it as UTF-8: --encoding is for CSV and TSV only."


def is_array(file: IO[bytes]) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*\[\s*[{\]]", start_of(file)))


def records(file: IO[bytes], decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Each value with its line, or its place in the array. A broken line gives its error."""
    array = is_array(file)
    with as_text(file, "utf-8", _ADVICE) as text:
        if array:
            content = text.read()
            try:
                values = decoder.decode(content)
            except (ValueError, RecursionError) as error:
                problem = f"is not one JSON object a line, nor an array of them ({error})."
                raise DataError(problem) from None
            yield from enumerate(values, 1)
            return
        for number, line in enumerate(text, 1):
            if not line.isspace():
                try:
                    yield number, decoder.decode(line)
                except (ValueError, RecursionError) as error:
                    yield number, error


def read_json(file: IO[bytes], layout: TableSpec, report: Report) -> Table:
    unit = "record" if is_array(file) else "line"
    flattener, pending = Flattener(layout, report), records(file, _DECODER)
    broken: list[int] = []
    whole = 0
    while batch := list(islice(pending, BATCH)):
        broken += [place for place, record in batch if type(record) is not dict]
        objects = [record if type(record) is dict else {} for _, record in batch]
        keys = dict.fromkeys(chain.from_iterable(objects))
        places = pl.Series([place for place, _ in batch], dtype=pl.UInt32)
        flattener.add({key: [record.get(key) for record in objects] for key in keys}, places)
        whole += len(batch)
    if len(broken) > whole / 2:
        raise DataError(f"{unit} {broken[0]} is not a JSON object. Write one whole object a line.")
    if not whole:
        return Table(pl.DataFrame(), [], report)
    table = Table.of(*flattener.finish(), report, unit)
    table.skip(pl.col("place").is_in(broken), "of broken JSON")
    return table
