"""Parquet files, and pandas and polars frames."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from nextrank.data.columns import quoted
from nextrank.data.formats.grid import BATCH
from nextrank.data.formats.records import Flattener
from nextrank.data.options import Report
from nextrank.data.table import Table, TableSpec
from nextrank.errors import DataError
from nextrank.schema.spelling import plain_name


def read_frame(frame: Any, layout: TableSpec, report: Report) -> Table:
    lazy = frame.lazy() if isinstance(frame, pl.DataFrame | pl.LazyFrame) else _from_pandas(frame)
    schema = lazy.collect_schema()
    kept = [
        name
        for at, (name, dtype) in enumerate(schema.items())
        if str(at + 1) in layout.named or _is_wanted(name, dtype, layout)
    ]
    stored = lazy.select(pl.selectors.by_name(kept)).collect()
    places = pl.int_range(1, len(stored) + 1, dtype=pl.UInt32, eager=True)
    columns: dict[str, pl.Series | None] = {}
    strings: set[str] = set()
    for name, dtype in schema.items():
        if name not in kept:
            columns[name] = None
        elif len(stored) and (dtype.is_nested() or dtype == pl.Object):
            flattener = Flattener(layout, report)
            for start in range(0, len(stored), BATCH):
                rows = slice(start, start + BATCH)
                flattener.add({name: stored[name][rows].to_list()}, places[rows])
            leaves, _, only_strings = flattener.finish()
            columns |= leaves
            strings |= only_strings
        elif len(stored):
            columns[name] = _text(stored[name], layout)
            strings |= {name} if dtype in (pl.String, pl.Categorical, pl.Enum) else set()
    return Table.of(columns, places, frozenset(strings), report, "row")


def _is_wanted(name: str, dtype: Any, layout: TableSpec) -> bool:
    inside = dtype.is_nested() and any(n.startswith(f"{name}.") for n in layout.named)
    return inside or dtype == pl.Object or any(map(layout.keeps, _paths(name, dtype)))


def _paths(name: str, dtype: Any) -> Iterator[str]:
    yield name
    if isinstance(dtype, pl.List | pl.Array):
        yield from _paths(name, dtype.inner)
    elif isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _paths(f"{name}.{field.name}", field.dtype)


def _text(values: pl.Series, layout: TableSpec) -> pl.Series:
    if isinstance(values.dtype, pl.Datetime):
        zoned = values.dt.convert_time_zone("UTC") if values.dtype.time_zone else values
        return zoned.dt.replace_time_zone(None).dt.cast_time_unit("us")
    if values.dtype == pl.Duration:
        values = values.dt.total_seconds()
    if values.dtype == pl.Binary and any(byte > 127 for v in values.head(50) for byte in v or b""):
        return values.bin.encode("hex")
    if values.dtype.is_float():
        values = values.fill_nan(None)
        _refuse_rounded_ids(values, layout)
    if values.dtype.is_float() or values.dtype.is_decimal():
        return values.cast(pl.String).str.replace(r"\.0+$", "")
    return values.cast(pl.String)


def _refuse_rounded_ids(values: pl.Series, layout: TableSpec) -> None:
    ids = [column for column in layout.columns if column.role in ("user", "item", "id")]
    given = {plain_name(name) for column in ids for name in column.given_names()}
    usual = any(column.tiers([values.name]) for column in ids if not column.given)
    rounded = (values.abs() >= (2**53 if values.dtype == pl.Float64 else 2**24)).arg_true()
    if len(rounded) and (usual or plain_name(values.name) in given):
        raise DataError(
            f"{quoted(values.name)} stores ids as {values.dtype}, which cannot hold all the digits "
            f"of {values[rounded[0]]:.0f} (row {rounded[0] + 1}). Export them as text or integers."
        )


def _from_pandas(frame: Any) -> pl.LazyFrame:
    """Column by column, since `pl.from_pandas` needs pyarrow and refuses mixed types."""
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise DataError(f"is a {type(frame).__name__}. Give a path, or a pandas or polars frame.")
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    columns = []
    for name, values in frame.items():
        if values.dtype.kind == "M":
            utc = values.dt.tz_convert(None) if values.dt.tz else values
            columns.append(pl.Series(str(name), utc.to_numpy("datetime64[us]")))
        elif values.dtype.kind == "f":
            floats = values.to_numpy(f"f{values.dtype.itemsize}", na_value=float("nan"))
            columns.append(pl.Series(str(name), floats))
        elif values.dtype.kind in "iub" and not values.hasnans:
            columns.append(pl.Series(str(name), values.to_numpy()))
        else:
            objects = values.astype(object).where(values.notna(), None).tolist()
            columns.append(pl.Series(str(name), objects, dtype=pl.Object))
    return pl.DataFrame(columns).lazy()
