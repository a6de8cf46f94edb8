"""Opens a file, folder or frame in any supported format, and gives its tables."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import unquote

import polars as pl

from nextrank.data.columns import EmptyError, MissingColumnError, listed
from nextrank.data.formats.delimited import read_delimited
from nextrank.data.formats.excel import open_workbook, read_sheet
from nextrank.data.formats.frames import read_frame
from nextrank.data.formats.json_lines import is_array, read_json
from nextrank.data.formats.unpacking import errors_naming, open_member, open_zip, start_of, unpacked
from nextrank.data.options import Report, Source
from nextrank.data.table import Table, TableSpec, stack
from nextrank.errors import DataError
from nextrank.schema.spelling import plain_name

_JSON = {".json", ".jsonl", ".ndjson"}
_TABLES = {*_JSON, ".csv", ".tsv", ".txt", ".parquet", ".pq", ".dat", ".data", ".inter", ".item"}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_UNSUPPORTED = {".bz2", ".xz", ".zst", ".7z", ".rar", ".tar", ".tgz", ".avro", ".orc"}
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_NO_DATA = re.compile(r"(^|/)([._]|readme|licen[sc]e|manifest)", re.IGNORECASE)

Reader = Callable[[Report], list[Table]]


def as_sources(given: Source | Sequence[Source]) -> list[Source]:
    return list(given) if isinstance(given, list | tuple | Iterator) else [given]


def label_of(given: Source | Sequence[Source]) -> str:
    first, *others = as_sources(given)
    label = str(first) if isinstance(first, str | os.PathLike) else "the frame"
    return label + f" and {len(others)} more" * bool(others)


def read_tables(given: Source | Sequence[Source], layout: TableSpec, report: Report) -> list[Table]:
    """One for each distinct header among the files and sheets. Their messages name the file."""
    found, empty = [], []
    for source in as_sources(given):
        label = label_of(source)
        try:
            with errors_naming(label):
                tables = _read_source(source, layout, prefixed(label, report))
        except EmptyError:
            tables = []
        for table in tables:
            table.label = f"{label}/{table.label}".removesuffix("/")
        found += tables
        empty += [label] * (not tables)
    if not found:
        raise EmptyError(f"{label_of(given)}: is empty, or has no rows of data.")
    if empty:
        report(f"{label_of(empty)}: has no rows of data")
    tables = stack(found)
    for table in tables:
        table.rows = table.rows.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    return tables


def prefixed(label: str, report: Report) -> Report:
    return lambda message: report(f"{label}: {message}")


def files_in(folder: Path) -> list[str]:
    if (folder / "_delta_log").exists():
        raise DataError("is a Delta table, whose files hold deleted rows too. Export it first.")
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(filter(_may_hold_data, names))


def _read_source(source: Source, layout: TableSpec, report: Report) -> list[Table]:
    if isinstance(source, str | os.PathLike):
        return _read_path(Path(source).expanduser(), layout, report)
    return _checked(read_frame(source, layout, report), layout)


def _read_path(path: Path, layout: TableSpec, report: Report) -> list[Table]:
    if path.is_dir():
        files = {name: partial(_read_path, path / name, layout) for name in files_in(path)}
        return _read_parts(files, layout, report)
    with path.open("rb") as file:
        return _read_file(file, path.name, layout, report)


def _read_file(file: IO[bytes], name: str, layout: TableSpec, report: Report) -> list[Table]:
    if (suffix := _suffix(name)) in _UNSUPPORTED:
        raise DataError(f"{suffix} files are not read. Use CSV, JSON Lines, Parquet, Excel or zip.")
    file = unpacked(file)
    start = start_of(file)
    if start.startswith(b"PK\x03\x04"):
        return _read_zip(file, layout, report)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return _read_workbook(file, layout, report)
    if start.startswith(b"PAR1"):
        return _checked(read_frame(pl.scan_parquet(file.read()), layout, report), layout)
    if suffix in _JSON or start.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{") or is_array(file):
        return _checked(read_json(file, layout, report), layout)
    return _checked(read_delimited(file, layout, report), layout)


def _read_zip(file: IO[bytes], layout: TableSpec, report: Report) -> list[Table]:
    archive = open_zip(file)
    if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
        return _read_workbook(file, layout, report)

    def read_member(name: str, note: Report) -> list[Table]:
        return _read_file(open_member(archive, name), name, layout, note)

    names = sorted(n for n in archive.namelist() if _may_hold_data(n) and not n.endswith("/"))
    return _read_parts({name: partial(read_member, name) for name in names}, layout, report)


def _read_workbook(file: IO[bytes], layout: TableSpec, report: Report) -> list[Table]:
    workbook = open_workbook(file)

    def read(name: str, note: Report) -> list[Table]:
        return _checked(read_sheet(workbook, name, layout, note), layout)

    return _read_parts({name: partial(read, name) for name in workbook.sheet_names}, layout, report)


def _read_parts(parts: Mapping[str, Reader], layout: TableSpec, report: Report) -> list[Table]:
    """Every part that has the needed columns, as long as they are parts of one table."""
    if not parts:
        raise DataError("holds no CSV, JSON Lines, Parquet or Excel file.")
    if layout.sheet:
        asked = {name: read for name, read in parts.items() if _is_named(name, layout.sheet)}
        if not asked and not any(_suffix(name) in _WORKBOOKS for name in parts):
            problem = f"{layout.sheet_flag} is {layout.sheet!r}, but it holds {listed([*parts])}."
            raise DataError(problem)
        parts = asked or parts
    tables, lacking = [], {}
    for name, read in parts.items():
        try:
            with errors_naming(name):
                found = read(prefixed(name, report))
        except EmptyError:
            continue
        except MissingColumnError as error:
            lacking[name] = error
            continue
        for table in found:
            table.label = f"{name}/{table.label}".removesuffix("/")
            _add_partitions(table, name)
        tables += found
    if lacking and not tables:
        raise next(iter(lacking.values()))
    if lacking:
        report(f"passed over {listed([*lacking])}, without the needed columns")
    tables = [table for table in tables if layout.prefers(table.header)] or tables
    kinds = {re.sub(r"[\da-f-]{8,}|\d+|=[^/]*", "", table.label) for table in tables}
    if len(kinds) > 1 and len({frozenset(table.header) for table in tables}) > 1:
        raise DataError(
            f"holds different tables: {listed([table.label for table in tables])}. "
            f"Choose one with {layout.sheet_flag} NAME."
        )
    return tables


def _checked(table: Table, layout: TableSpec) -> list[Table]:
    if table.rows.is_empty():
        return []
    for column in layout.columns:
        column.check(table.header)
    return [table]


def _add_partitions(table: Table, path: str) -> None:
    """Spark and Hive keep a column's value in a folder's name: `date=2024-01-31/`."""
    for key, value in re.findall(r"([^/=]+)=([^/]*)/", path):
        if key not in table.header:
            text = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            column = pl.lit(text, pl.String).alias(str(len(table.header)))
            table.rows, table.header = table.rows.with_columns(column), [*table.header, key]


def _suffix(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def _may_hold_data(name: str) -> bool:
    return _suffix(name) in {"", *_TABLES, *_WORKBOOKS} and not _NO_DATA.search(name)


def _is_named(part: str, sheet: str) -> bool:
    path = PurePosixPath(part)
    return part == sheet or plain_name(sheet) in map(plain_name, (part, path.name, path.stem))
