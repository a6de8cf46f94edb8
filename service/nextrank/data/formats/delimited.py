"""CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from typing import IO, Literal

import polars as pl

from nextrank.data.formats.grid import BATCH, HEADER_WITHIN, Batch, Header, find_header, to_table
from nextrank.data.formats.unpacking import as_text
from nextrank.data.options import Report
from nextrank.data.table import Table, TableSpec
from nextrank.errors import DataError

Quoting = Literal["doubled", "backslash", "none"]

_SEPARATORS = (",", "\t", ";", "|", "::")
_STAND_IN = "\x1f"  # for a separator of several characters
_LONGEST_HEADER = 100_000
_ADVICE = "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."


class _QuoteError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def read_delimited(file: IO[bytes], layout: TableSpec, report: Report) -> Table:
    csv.field_size_limit(2**31 - 1)
    with as_text(file, layout.encoding, _ADVICE) as text:
        candidates = [
            Header(number, _split(line[:_LONGEST_HEADER], separator), separator)
            for number, line in enumerate(islice(text, HEADER_WITHIN), 1)
            for separator in _separators(layout.separator)
            if line.strip()
        ]
    header = find_header(candidates, layout)
    quotings: list[Quoting] = ["doubled", "backslash"]
    if _seldom_quoted(header):
        quotings.append("none")
    lines = []
    for quoting in quotings:
        try:
            with as_text(file, layout.encoding, _ADVICE) as text:
                batches = _batches(islice(text, header.line, None), header, quoting, report)
                table = to_table(batches, header, layout, report, "line")
        except _QuoteError as error:
            lines.append(error.line)
            continue
        if len(header.separator) > 1:  # it may stand inside quotes
            restored = pl.col(pl.String).str.replace_all(_STAND_IN, header.separator, literal=True)
            table.rows = table.rows.with_columns(restored)
        return table
    raise DataError(
        f"line {max(lines)} has a field that opens with a quote and does not end with one. "
        'Put the whole field in quotes and double those inside it: """Weird Al"" Live".'
    )


def _separators(given: str | None) -> tuple[str, ...]:
    if given is None:
        return _SEPARATORS
    separator = {"\\t": "\t", "tab": "\t", "space": " "}.get(given, given)
    if not separator or set(separator) & set('"\r\n'):
        raise DataError(f"--separator cannot be {given!r}.")
    return (separator, *_SEPARATORS)  # one flag serves several files, which may differ


def _seldom_quoted(header: Header) -> bool:
    return header.separator == "\t" or len(header.separator) > 1


def _split(line: str, separator: str) -> list[str]:
    delimiter = separator if len(separator) == 1 else _STAND_IN
    lines = [line.replace(separator, delimiter)]
    fields = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return [field.strip() for field in fields]


def _batches(
    lines: Iterable[str], header: Header, quoting: Quoting, report: Report
) -> Iterator[Batch]:
    delimiter = header.separator
    if len(delimiter) > 1:
        lines, delimiter = (line.replace(header.separator, _STAND_IN) for line in lines), _STAND_IN
    if quoting == "backslash":  # csv's own `escapechar` would turn \N into N
        lines = (re.sub(r'\\(\\)|\\(")', r"\1\2\2", line) for line in lines)
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    suspect = None
    while True:
        first, rows = header.line + reader.line_num + 1, list[list[str]]()
        try:
            rows.extend(islice(reader, BATCH))
        except csv.Error:
            raise _QuoteError(first + sum(map(_line_count, rows))) from None
        if not rows:
            break
        if header.line + reader.line_num + 1 == first + len(rows):
            yield range(first, first + len(rows)), rows
            continue
        places = list(accumulate(map(_line_count, rows[:-1]), initial=first))
        pairs = zip(places, rows, strict=True)
        suspect = suspect or next((n for n, row in pairs if _swallows(row, header, delimiter)), 0)
        if suspect and _seldom_quoted(header):
            raise _QuoteError(suspect)
        yield places, rows
    if suspect:
        report(f"a quoted field on line {suspect} holds lines that look like rows: a stray quote?")


def _line_count(row: list[str]) -> int:
    return 1 + "".join(row).count("\n")


def _swallows(row: list[str], header: Header, delimiter: str) -> bool:
    """Whether each of a row's several lines would be a whole row without the quotes."""
    lines = delimiter.join(row).split("\n")
    return len(lines) > 1 and all(line.count(delimiter) == len(header.names) - 1 for line in lines)
