"""The wanted columns of a file, whatever its format, with each row's place in that file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from nextrank.data.columns import Column, listed, quoted
from nextrank.data.options import Report
from nextrank.errors import DataError
from nextrank.text.cleaning import as_list
from nextrank.text.messages import counted

_PLACES_SHOWN = 10
_SAMPLE = 1000


@dataclass(frozen=True)
class TableSpec:
    """What a reader wants of a file, and what the user said about that file."""

    columns: Sequence[Column]
    keeps: Callable[[str], bool] = lambda name: True  # the others are only named, to save memory
    named: tuple[str, ...] = ()  # columns that a flag asks for
    prefers: Callable[[Sequence[str]], bool] = lambda header: True  # among the parts of a zip
    encoding: str = "utf-8"
    separator: str | None = None
    header: tuple[str, ...] = ()
    sheet: str | None = None
    sheet_flag: str = "--sheet"


@dataclass
class Table:
    """`rows` has `place`, each kept column under its number, and each chosen one under its role.

    Values are text, lists among them as JSON; only times that were stored as such keep their type.
    """

    rows: pl.DataFrame
    header: list[str]
    report: Report
    unit: str = "line"
    label: str = ""  # the file
    only_strings: frozenset[str] = frozenset()  # columns that a typed format stores as text
    chosen: dict[str, list[str]] = field(default_factory=dict)  # the names behind each role
    parts: Sequence[tuple[str, str]] = ()  # of several files: the unit and label of each `part`

    @classmethod
    def of(
        cls,
        columns: Mapping[str, pl.Series | None],
        places: pl.Series,
        only_strings: frozenset[str],
        report: Report,
        unit: str,
    ) -> "Table":
        kept = {str(at): values for at, values in enumerate(columns.values()) if values is not None}
        rows = pl.DataFrame(kept | {"place": places})
        return cls(rows, list(columns), report, unit, only_strings=only_strings)

    def column(self, at: int) -> pl.Series:
        return self.rows[str(at)]

    def sample(self, at: int) -> pl.Series:
        """From the same rows for every column."""
        return self.column(at).gather_every(max(len(self.rows) // _SAMPLE, 1)).cast(pl.String)

    def is_filled(self, at: int) -> bool:
        return str(at) in self.rows and self.column(at).count() > 0

    def take(self, role: str, places: Sequence[int]) -> None:
        """A row's value is the first that is filled."""
        self.chosen[role] = [self.header[at] for at in places]
        self.rows = self.rows.with_columns(pl.coalesce(map(str, places)).alias(role))

    def choose(self, column: Column, among: Sequence[str] | None = None) -> None:
        """Take a column, which may be absent if it is optional. An empty one gives way to others.

        `among` is the header with blanks for the names that are out of the question.
        """
        if column.given:
            self.take(column.role, column.given_places(self.header))
            return
        tiers = column.tiers(among or self.header)
        filled = [[at for at in tier if self.is_filled(at)] for tier in tiers]
        best = next(filter(None, filled + tiers * column.required), [])
        if best or column.required:
            self.take(column.role, [column.only(best, self.header)])

    def roles(self) -> pl.DataFrame:
        return self.rows.select("place", *["part"] * bool(self.parts), *self.chosen)

    def describe_choice(self) -> str:
        roles = (role for role in self.chosen if role.isidentifier())
        shown = (f"{'type' if role == 'event' else role} {self.name(role)}" for role in roles)
        return "reading " + ", ".join(shown)

    def name(self, role: str) -> str:
        return listed(self.chosen[role]).replace("', '", "' or '")

    def unused(self) -> list[str]:
        used = {name for names in self.chosen.values() for name in names}
        return [name for name in self.header if name and name not in used]

    def spread_lists(self, role: str) -> None:
        """A row with a list of items becomes a row each, with fields such as `items.quantity`."""
        values = self.rows[role]
        if values.dtype != pl.String or values.str.starts_with("[").sum() == 0:
            return
        spread = {role: _lists(values)}
        parents = {name.rpartition(".")[0] for name in self.chosen[role]} - {""}
        for other, names in self.chosen.items():
            if other != role and names[0].rpartition(".")[0] in parents:
                pairs = zip(_lists(self.rows[other]), map(len, spread[role]), strict=True)
                spread[other] = [v if len(v) == n else (v[:1] * n) for v, n in pairs]
        lists = pl.DataFrame(spread, schema=dict.fromkeys(spread, pl.List(pl.String)))
        rows = self.rows.with_columns(lists).explode(list(spread))
        self.rows = rows.with_columns(pl.col(list(spread)).replace("", None))

    def example(self, role: str, among: pl.Expr | pl.Series) -> str:
        """Such as "'n/a' on line 7"."""
        row = self.rows.filter(among).head(1)
        return f"{quoted(row[role].item())} on {self._places(row)}"

    def skip(self, unusable: pl.Expr | pl.Series, reason: str) -> None:
        mask = self.rows.select(unusable).to_series().fill_null(False)
        if mask.any():
            places = self._places(self.rows.filter(mask))
            self.report(f"skipped {counted(int(mask.sum()), 'row')} {reason}: {places}")
            self.rows = self.rows.filter(~mask)

    def keep(self, wanted: pl.Expr | pl.Series, flag: str) -> None:
        before = len(self.rows)
        self.rows = self.rows.filter(wanted)
        if before and self.rows.is_empty():
            raise DataError(f"{flag} keeps none of its {before:,} events.")
        self.report(f"{flag} keeps {len(self.rows):,} of {before:,} events")

    def _places(self, rows: pl.DataFrame) -> str:
        shown, unit, label = rows.head(_PLACES_SHOWN), self.unit, ""
        if self.parts:
            unit, label = self.parts[rows["part"][0]]
            shown = shown.filter(part=rows["part"][0])
        numbers = ", ".join(map(str, shown["place"]))
        place = f"{unit}{'s' * (len(shown) > 1)} {numbers}"
        return place + f" of {label}" * bool(label) + ", ..." * (len(rows) > len(shown))


def _lists(values: pl.Series) -> list[list[str]]:
    texts = values.cast(pl.String).fill_null("")
    lists = ((text, as_list(text) if text.startswith("[") else None) for text in texts)
    return [[text] if entries is None else entries or [""] for text, entries in lists]


def stack(tables: Sequence[Table]) -> list[Table]:
    """Those with one header become one, so that their columns are chosen once and alike."""
    if len(tables) < 2:
        return list(tables)
    parts = [(table.unit, table.label) for table in tables]
    groups: dict[tuple[str, ...], list[Table]] = {}
    for number, table in enumerate(tables):
        table.rows = table.rows.with_columns(part=pl.lit(number, pl.UInt32))
        groups.setdefault(tuple(table.header), []).append(table)
    return [
        replace(
            alike[0],
            rows=pl.concat([table.rows for table in alike], how="diagonal_relaxed"),
            label=alike[0].label + f" and {len(alike) - 1} more" * (len(alike) > 1),
            only_strings=frozenset.intersection(*(table.only_strings for table in alike)),
            parts=parts,
        )
        for alike in groups.values()
    ]


def join(tables: Sequence[Table], label: str, report: Report) -> Table:
    """The roles of stacked tables as one table."""
    chosen: dict[str, list[str]] = {}
    for table in tables:
        for role, names in table.chosen.items():
            chosen[role] = list(dict.fromkeys([*chosen.get(role, []), *names]))
    return replace(
        tables[0],
        rows=pl.concat([table.roles() for table in tables], how="diagonal_relaxed"),
        only_strings=frozenset.intersection(*(table.only_strings for table in tables)),
        label=label,
        report=report,
        chosen=chosen,
    )
