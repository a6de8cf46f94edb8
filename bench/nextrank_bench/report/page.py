"""Writes a report's files: the same sections as HTML and Markdown, and its tables as data."""

import csv
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from nextrank_bench import store
from nextrank_bench.report import markdown
from nextrank_bench.report.document import Intervals, Section
from nextrank_bench.report.folder import kind_of, refuse_other_kind
from nextrank_bench.results import Row

# Their keys come from the service, so they stay in one cell and never become columns.
OPEN_ENDED = ("errors", "warnings", "models", "cautions")
FORMULA_STARTS = ("=", "+", "-", "@")


def write_page(
    folder: Path,
    title: str,
    sections: Sequence[Section],
    tables: Mapping[str, list[Row]],
    about: Row,
) -> Path:
    """The JSON holds `about` and `tables`, and each table gets a CSV. Returns the HTML's path."""
    refuse_other_kind(folder, kind_of(tables))
    with store.writing_to(folder):
        with store.whole_files(folder) as draft:
            (draft / "report.html").write_text(_html(title, sections), encoding="utf-8")
            (draft / "report.md").write_text(markdown.render(title, sections), encoding="utf-8")
            everything = orjson.dumps({**about, **tables}, option=orjson.OPT_INDENT_2)
            (draft / "report.json").write_bytes(everything)
            for name, rows in tables.items():
                if rows:
                    _write_csv(draft / f"report-{name}.csv", rows)
        for name, rows in tables.items():
            if not rows:  # an earlier report's table would pass for this one's
                (folder / f"report-{name}.csv").unlink(missing_ok=True)
    return folder / "report.html"


def _html(title: str, sections: Sequence[Section]) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda part: type(part).__name__
    templates.filters["axis"] = Axis
    script = files(__package__).joinpath("budget.js").read_text(encoding="utf-8")
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    page = templates.get_template("page.html")
    return page.render(title=title, sections=sections, script=script, script_hash=script_hash)


class Axis:
    """The scale that the rows of one plot share."""

    def __init__(self, plot: Intervals) -> None:
        ends = [plot.reference or 0, *(x for s in plot.rows for x in (s.value, s.low, s.high))]
        known = [end for end in ends if end is not None]
        low, high = min(known), max(known)
        high = high if high - low > 1e-9 else low + 1
        ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)
        self.ticks = [round(float(tick), 12) for tick in ticks]

    def place(self, value: float) -> float:
        """In percent from the left."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def _write_csv(path: Path, rows: list[Row]) -> None:
    flat = [dict(_flatten(row)) for row in rows]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(flat[0]))
        writer.writeheader()
        writer.writerows(flat)


def _flatten(row: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if name in OPEN_ENDED:
            yield name, orjson.dumps(value).decode() if value else ""
        elif isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}_")
        elif isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
            yield prefix + name, f"'{value}"  # or a spreadsheet would run it
        else:
            yield prefix + name, value
