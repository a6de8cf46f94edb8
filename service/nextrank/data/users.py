"""Reads a file of users: their attributes, and the visitors that they logged in as."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from nextrank.data import names
from nextrank.data.attributes import is_bulky, typed_columns
from nextrank.data.columns import Column, listed
from nextrank.data.exported import exported_profiles
from nextrank.data.formats import label_of, prefixed, read_tables
from nextrank.data.formats.unpacking import errors_naming
from nextrank.data.ids import clean_ids
from nextrank.data.options import Report, Source, UserOptions, to_stderr
from nextrank.data.table import Table, TableSpec, join
from nextrank.data.times import read_times
from nextrank.schema.columns import without_missing
from nextrank.schema.exports import is_exported
from nextrank.schema.ids import key_of_ids
from nextrank.schema.items import Attributes
from nextrank.schema.spelling import without_type
from nextrank.schema.values import NULLS
from nextrank.schema.writes import Profile
from nextrank.text.messages import counted

_ATTRIBUTE = "attribute "
_VISITOR = Column("anonymous", names.ANONYMOUS[:2])
_TIME = Column("time", ("time timestamp",))


def read_users(
    source: Source, options: UserOptions, undated: float, report: Report = to_stderr
) -> list[Profile]:
    """Return a profile for each row. A row without a time of its own is given `undated`."""
    if is_exported(source, "users"):
        return exported_profiles(Path(source).expanduser())
    label, given = label_of(source), options.users_id_column
    user = Column("users_id", ("user_id", names.USER[0], "id", *names.USER[1:5]), given, True)
    layout = TableSpec([user], encoding=options.encoding, separator=options.separator)
    tables = read_tables(source, layout, report)
    with errors_naming(label):
        for part in tables:
            _choose(part, user)
        table = join(tables, label, prefixed(label, report))
        for role in {"users_id", "anonymous"} & table.chosen.keys():
            clean_ids(table, role)
        if "anonymous" not in table.rows:
            table.rows = table.rows.with_columns(anonymous=pl.lit(None, pl.String))
        nobody = pl.col("users_id").is_null() & pl.col("anonymous").is_null()
        table.skip(nobody, f"with no {table.name('users_id')}")
        if "time" in table.chosen:
            read_times(table, None)
        return _profiles(table, undated)


def attributes_by_key(profiles: Iterable[Profile]) -> dict[str, Attributes]:
    """Return each key's attributes. A later profile's value wins."""
    found: dict[str, Attributes] = {}
    for key, _, attributes, _ in profiles:
        if attributes:
            found[key] = without_missing({**found.get(key, {}), **attributes})
    return found


def _choose(table: Table, user: Column) -> None:
    table.choose(user)
    for column in (_VISITOR, _TIME):
        places = [at for tier in column.tiers(table.header) for at in tier if table.is_filled(at)]
        is_login = column is _VISITOR or "anonymous" in table.chosen
        if places and is_login and table.header[places[0]] in table.unused():
            table.take(column.role, places[:1])
    for at, name in enumerate(table.header):
        if name in table.unused() and table.is_filled(at):
            table.take(_ATTRIBUTE + without_type(name), [at])


def _profiles(table: Table, undated: float) -> list[Profile]:
    rows, roles = table.rows, [role for role in table.chosen if role.startswith(_ATTRIBUTE)]
    texts = (rows[role].cast(pl.String).replace(list(NULLS), None) for role in roles)
    kept = [t.alias(t.name.removeprefix(_ATTRIBUTE)) for t in texts if not is_bulky(t)]
    strings = [t.name for t in kept if table.chosen[_ATTRIBUTE + t.name][0] in table.only_strings]
    columns = typed_columns(kept, strings, table.report)
    table.report(
        f"reading {counted(len(rows), 'row')} of users by {table.name('users_id')}; "
        f"attributes: {listed(list(columns))}"
    )
    times = (rows["time"] // 1000 / 1e6).to_list() if "time" in rows else [undated] * len(rows)
    found = zip(rows["users_id"], rows["anonymous"], times, *columns.values(), strict=True)
    return [
        Profile(
            key_of_ids(user_id, visitor) or "",
            time,
            {name: value for name, value in zip(columns, values, strict=True) if value is not None},
            visitor if user_id else None,
        )
        for user_id, visitor, time, *values in found
    ]
