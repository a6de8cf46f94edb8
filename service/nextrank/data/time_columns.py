"""Chooses the column, or the two columns, that give the events' times."""

import re
from typing import Literal

import polars as pl

from nextrank.data import names
from nextrank.data.columns import NONE, Column, listed, quoted
from nextrank.data.dates import read_dates
from nextrank.data.table import Table
from nextrank.data.times import DAY, parse_times
from nextrank.errors import DataError
from nextrank.schema.spelling import plain_name

Kind = Literal["instant", "day", "clock", "number", "text"]

_CLOCK = r"(?i)^\d?\d:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d(:?\d\d)?)?$"
_TIME_OF_DAY = Column("clock", names.TIME_OF_DAY)


def may_hold_times(name: str) -> bool:
    """A name that is a number comes from a file without a header."""
    return bool(names.TIME_LIKE.search(name) or name.isdecimal() or _TIME_OF_DAY.tiers([name]))


def choose_time(table: Table, column: Column) -> None:
    if column.given == NONE:
        return
    places = column.given_places(table.header) if column.given else _likeliest(table, column)
    if not places:
        return
    table.take("time", places[:1])
    if len(places) > 1:
        table.take("clock", places[1:2])
        if (clocks := _clocks(table.rows["clock"], table.header[places[1]])) is None:
            raise DataError(f"{table.name('clock')} holds no time of day, such as 15:04 or 150400.")
        table.rows = table.rows.with_columns(clock=clocks)
    elif _kind(table, places[0]) == "clock":
        raise DataError(
            f"{table.name('time')} holds only the time of day, which cannot order the events. Add "
            f"the date's column, as in --time-column 'DATE,{table.header[places[0]]}', or keep "
            f"the file's order with --time-column {NONE}."
        )


def _likeliest(table: Table, column: Column) -> list[int]:
    header = table.header
    tiers = [list(filter(table.is_filled, tier)) for tier in column.tiers(header)]
    usual = [at for tier in tiers for at in tier]
    others = [at for at, name in enumerate(header) if name in table.unused() and at not in usual]
    others = [at for at in others if may_hold_times(header[at]) and table.is_filled(at)]
    kinds = {at: _kind(table, at) for at in usual + others}
    if not usual:
        return _without_usual_names(table, column, kinds)
    best = next(filter(None, tiers))
    if len(best) == 1 and kinds[best[0]] == "instant" and _is_constant(table, best[0]):
        # The moment of the export, perhaps.
        dated = [at for at, kind in kinds.items() if kind in ("instant", "day")]
        column.only([*best, *(at for at in dated if not _is_constant(table, at))], header)
    days = [at for at in usual if kinds[at] == "day"]
    if all(kinds[at] in ("clock", "number") for at in best):
        instants = [at for at in usual if kinds[at] == "instant"]
        days = days or [at for at in others if kinds[at] == "day"]
        if instants and kinds[best[0]] == "clock":
            return [column.only(instants, header)]
        if not (days or instants):
            return [column.only(best, header)]
        return _with_clock(table, column, column.only(days or [*best, *instants], header), best)
    if not (dated := [at for at in best if kinds[at] == "day"]):
        return [column.only([at for at in best if kinds[at] == "instant"] or best, header)]

    day = column.only(dated, header)
    finer = [at for at, kind in kinds.items() if kind == "instant" and _same_days(table, at, day)]
    if finer:
        return [column.only([at for at in finer if at in usual] or finer, header)]
    if rivals := [at for at in best if kinds[at] == "instant"]:
        column.only([day, *rivals], header)
    twin = re.sub("date|day", "time", plain_name(header[day]))
    clocks = [
        at for at in kinds if _TIME_OF_DAY.tiers([header[at]]) or plain_name(header[at]) == twin
    ]
    clocks = [at for at in clocks if kinds[at] in ("clock", "number")]
    return _with_clock(table, column, day, [at for at in clocks if at in usual] or clocks[:1])


def _is_constant(table: Table, at: int) -> bool:
    return table.column(at).drop_nulls().n_unique() == 1


def _with_clock(table: Table, column: Column, day: int, clocks: list[int]) -> list[int]:
    if not clocks:
        return [day]
    clock = column.only(clocks, table.header)
    if _clocks(table.column(clock), table.header[clock]) is None:
        column.only([day, clock], table.header)
    return [day, clock]


def _without_usual_names(table: Table, column: Column, kinds: dict[int, Kind]) -> list[int]:
    header = table.header
    dated = [at for at, kind in kinds.items() if kind in ("instant", "day")]
    if len(dated) == 1 and header[dated[0]].isdecimal():
        return dated
    if likely := [header[at] for at in kinds if at in dated or not header[at].isdecimal()]:
        raise DataError(
            f"{listed(likely)} may hold the events' times. Name the column with --time-column, "
            f"or keep the file's order with --time-column {NONE}."
        )
    if column.required:
        column.only([], header)
    if table.unused():
        table.report(
            f"no time column among {listed(table.unused())}, so rows are taken as oldest first; "
            "--time-column names one"
        )
    return []


def _kind(table: Table, at: int) -> Kind:
    values = table.sample(at).drop_nulls()
    if values.is_empty():
        values = table.column(at).drop_nulls().head(100).cast(pl.String)

    def mostly(pattern: str) -> bool:
        return values.str.contains(pattern).sum() > len(values) / 2

    if mostly(_CLOCK):
        return "clock"
    if mostly(r"^\d{6}$") and values.str.starts_with("0").any() and _clocks(values, "") is not None:
        return "clock" if values.str.contains(r"^0[1-9]|^00[1-5]").any() else "number"
    times = _readings(values)[0].drop_nulls()
    if times.is_empty():
        if mostly(r"^-?[\d.]+$"):
            return "number"
        return "day" if mostly(r"^\d+[./-]\w+[./-]\d+$") else "text"
    return "day" if (times % DAY == 0).all() else "instant"


def _readings(values: pl.Series) -> list[pl.Series]:
    """With the day first and with the month first. Nulls where they are no dates."""
    readings = []
    for layout in ("%d/%m/%Y", "%m/%d/%Y"):
        times, are_dates = parse_times(values, layout, lambda mask: quoted(values.filter(mask)[0]))
        readings.append(times if are_dates else times.clear(len(times)))
    return sorted(readings, key=lambda times: times.null_count())


def _same_days(table: Table, instant: int, day: int) -> bool:
    """Give or take a time zone. A sign-up or delivery time does not pass."""
    gaps = [
        (times - days).drop_nulls()
        for times in _readings(table.sample(instant))
        for days in _readings(table.sample(day))
    ]
    enough = 0.95 * table.sample(day).count()
    return any(gap.is_between(-DAY // 2, DAY * 3 // 2).sum() >= enough for gap in gaps)


def _clocks(values: pl.Series, name: str) -> pl.Series | None:
    """As 15:04:00, from that or from 150400, 1504 or an hour. None if they are no clocks."""
    text = values.cast(pl.String)
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.count() > text.count() / 2:
        largest = numbers.drop_nulls().sort()[-1]
        digits = 6 if largest > 2359 or text.str.contains(r"^\d{6}$").any() else 4
        if plain_name(name) == "hour" and largest < 24:
            digits = 2
        elif largest < 100:
            return None
        text = (numbers * 10 ** (6 - digits)).cast(pl.String).str.zfill(6)
        text = text.str.replace(r"^(\d\d)(\d\d)(\d\d)$", "${1}:${2}:${3}")
        return text if read_dates("1970-01-01 " + text, str).count() == text.count() else None
    return text if text.str.contains(_CLOCK).sum() >= text.count() / 2 else None
