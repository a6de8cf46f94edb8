"""Ids are opaque strings, but exports damage them in a few well-known ways."""

import polars as pl

from nextrank.data.table import Table
from nextrank.errors import DataError
from nextrank.schema.ids import PLACEHOLDERS

_PLACEHOLDERS = sorted(PLACEHOLDERS)
_NESTED = r"""^(\{["'].*\}|\[["'\d{].*\])$"""
_SUSPECT = {
    _NESTED: "is read as one id",
    r"^\d([.,]\d+)?[eE]\+\d+$": "looks like a long id that a spreadsheet has rounded; "
    "export the column as text",
}


def check_ids(table: Table, role: str) -> None:
    """Skip the rows without an id, and warn of ids that may stand for several."""
    ids = pl.col(role)
    table.rows = table.rows.with_columns(ids.cast(pl.String))
    table.skip(ids.is_null(), f"with no {table.name(role)}")
    distinct = table.rows[role].unique()
    for placeholder in distinct.filter(distinct.is_in(_PLACEHOLDERS)).sort():
        table.skip(
            ids == placeholder, f"whose {table.name(role)} is {placeholder!r}, which is no id"
        )
    _mend(table, role, distinct)


def clean_ids(table: Table, role: str) -> bool:
    """Tidy an id that a row may lack, and say whether every row has one."""
    ids = pl.col(role).cast(pl.String).replace(_PLACEHOLDERS, None)
    table.rows = table.rows.with_columns(ids)
    _mend(table, role, table.rows[role].drop_nulls().unique())
    return not table.rows[role].has_nulls()


def _mend(table: Table, role: str, distinct: pl.Series) -> None:
    ids = pl.col(role)
    if distinct.str.contains(_NESTED).sum() > len(distinct) / 2:
        example = table.example(role, ids.str.contains(_NESTED))
        raise DataError(
            f"{table.name(role)} holds lists or objects, such as {example}, not one id a row."
        )
    if _went_through_floats(distinct.filter(~distinct.is_in(_PLACEHOLDERS))):
        example = table.example(role, ids.str.contains(r"^-?\d+\.0$"))
        table.report(f"{table.name(role)} has ids such as {example}; their .0 is dropped")
        table.rows = table.rows.with_columns(ids.str.replace(r"^(-?\d+)\.0$", "${1}"))
    for pattern, warning in _SUSPECT.items():
        if distinct.str.contains(pattern).any():
            table.report(f"{table.example(role, ids.str.contains(pattern))} {warning}")


def _went_through_floats(ids: pl.Series) -> bool:
    """pandas writes 7 as 7.0 once a column has a gap. Beside 7.1, though, 7.0 is an id as it is."""
    floats = ids.filter(ids.str.contains(r"^-?\d+\.0$"))
    if floats.is_empty() or ids.str.contains(r"^\d+\.\d*[1-9]\d*$").any():
        return False
    has_twins = floats.str.strip_suffix(".0").is_in(ids.implode()).any()
    return has_twins or ids.str.contains(r"^-?\d+(\.0)?$").all()
