"""Workbooks: .xlsx, .xls, .xlsb and .ods."""

from collections.abc import Iterator
from itertools import chain, count, islice
from typing import IO

from python_calamine import CalamineError, CalamineWorkbook

from nextrank.data.formats.grid import BATCH, HEADER_WITHIN, Batch, Header, find_header, to_table
from nextrank.data.options import Report
from nextrank.data.table import Table, TableSpec
from nextrank.errors import DataError


def open_workbook(file: IO[bytes]) -> CalamineWorkbook:
    file.seek(0)
    try:
        return CalamineWorkbook.from_filelike(file)  # type: ignore[arg-type, unused-ignore]
    except CalamineError as error:
        raise DataError(f"cannot be read as a workbook ({error}).") from None


def read_sheet(workbook: CalamineWorkbook, name: str, layout: TableSpec, report: Report) -> Table:
    try:
        sheet = workbook.get_sheet_by_name(name)
    except CalamineError as error:
        raise DataError(f"cannot be read ({error}).") from None
    rows = (list(map(_text, row)) for row in (sheet.iter_rows() if sheet.height else ()))
    top = list(islice(rows, HEADER_WITHIN))
    candidates = [Header(n, [c.strip() for c in row]) for n, row in enumerate(top, 1) if any(row)]
    header = find_header(candidates, layout)
    batches = _batches(chain(top[header.line :], rows), header.line + 1)
    return to_table(batches, header, layout, report, "row")


def _batches(rows: Iterator[list[str]], first: int) -> Iterator[Batch]:
    places = count(first)
    while batch := list(islice(rows, BATCH)):
        yield list(islice(places, len(batch))), batch


def _text(cell: object) -> str:
    """Every number is a float there. One of over 15 digits has lost some, and shows it."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14E}"
    return str(cell)
