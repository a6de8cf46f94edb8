"""A report's parts, free of any markup. Every string in them is plain text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nextrank_bench import formats
from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.results import Row
from nextrank_bench.settings import CONTROLS


class Value(NamedTuple):
    text: str
    detail: str = ""  # set in small print
    strong: bool = False
    quiet: bool = False


class Budgets(NamedTuple):
    """The latency budgets for which something is shown."""

    from_ms: float
    until_ms: float
    now: bool  # the report's own budget is among them

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.until_ms)


@dataclass(frozen=True)
class BudgetField:
    ms: float


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Value]]
    note: str = ""
    text_columns: int = 1  # the leading ones; the rest hold figures
    folded: bool = False
    budgets: Sequence[Budgets] = ()  # one a row

    @property
    def stacks(self) -> bool:
        """Whether a phone shows each row as a card, since its small print would not fit across."""
        details = [cell.detail for row in self.rows for cell in row[1:] if cell.detail]
        has_intervals = any("[" in detail for detail in details)
        return bool(details) and len(self.columns) > (3 if has_intervals else 5)


@dataclass(frozen=True)
class Paragraph:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Verdict:
    about: str
    headline: str
    reasons: str
    good: bool
    budgets: Budgets | None = None
    cautions: Sequence[str] = ()  # shown right below the headline


@dataclass(frozen=True)
class Plot:
    title: str
    svg: str  # one or more, which wrap to fit the page
    note: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Span:
    label: str
    value: float
    low: float | None
    high: float | None
    text: str
    group: str = ""
    quiet: bool = False
    over_budget: Budgets | None = None


@dataclass(frozen=True)
class Intervals:
    """A plot of estimates with their intervals, made of text so that it reads at any width."""

    title: str
    rows: list[Span]
    reference: float | None = None  # where a dashed line goes
    note: str = ""
    folded: bool = False

    @property
    def groups(self) -> dict[str, list[Span]]:
        return grouped(self.rows, lambda span: span.group)


Part = Table | Paragraph | Verdict | Plot | Intervals | BudgetField


@dataclass(frozen=True)
class Section:
    title: str
    parts: list[Part] = field(default_factory=list)
    subtitle: str = ""


def pivot(
    title: str,
    rows: Sequence[Row],
    value: Callable[[Row], Value],
    note: str = "",
    *,
    down: Callable[[Row], tuple[str, ...]] = lambda row: (row["label"],),
    across: Callable[[Row], str] = lambda row: f"K={row['k']}",
    headings: Sequence[str] = ("Method",),
    folded: bool = False,
) -> Table:
    """By default, methods down the side and K across the top."""
    values = {(down(row), across(row)): value(row) for row in rows}
    columns = list(dict.fromkeys(column for _, column in values))
    lines = []
    for names in dict.fromkeys(names for names, _ in values):
        line = [Value(name) for name in names]
        line += [values.get((names, column), Value(formats.MISSING)) for column in columns]
        lines.append([value._replace(quiet=names[-1] in CONTROLS) for value in line])
    return Table(title, [*headings, *columns], lines, note, len(headings), folded)
