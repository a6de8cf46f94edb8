"""Quality against latency, as SVG text."""

import io
import warnings
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.analysis.quality import frontier
from nextrank_bench.results import Row
from nextrank_bench.settings import CONTROLS

COLOURS = ("#2563eb", "#ea580c", "#059669", "#c026d3", "#ca8a04", "#0891b2", "#dc2626", "#7c3aed")
GREY, INK = "#8b93a1", "#1f2937"
CONTROL_LINES = {"retriever": "--", "random": ":"}
PERCENTILES = {"p50": "median", "p99": "99th percentile"}
WIDTH = 3.4  # inches
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nextrank",
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.edgecolor": "#cbd0d8",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#eef0f3",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


class Plotter:
    """Gives each backend one colour and marker throughout a report."""

    def __init__(self, quality: Sequence[Row]) -> None:
        labels = dict.fromkeys(row["label"] for row in quality if row["label"] not in CONTROLS)
        self._looks: dict[str, dict[str, Any]] = {
            label: {"color": colour, "marker": marker, "linestyle": ""}
            for label, colour, marker in zip(labels, cycle(COLOURS), cycle("osD^vPX"))
        } | {name: {"color": GREY, "linestyle": style} for name, style in CONTROL_LINES.items()}

    def frontier(self, rows: list[Row], percentile: str) -> str:
        """A picture for each K and one for the legend, each narrow enough for a phone."""
        rows = [row for row in rows if row["label"] in self._looks]
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its fonts
            by_k = grouped(rows, lambda row: row["k"]).values()
            figures = [*(self._facet(same, percentile) for same in by_k), self._legend(rows)]
            return "".join(map(_svg, figures))

    def _facet(self, rows: list[Row], percentile: str) -> Figure:
        def point(row: Row) -> tuple[float, float]:
            return max(row["latency_ms"][percentile], 0.001), row["ndcg_at_10"]

        figure = Figure(figsize=(WIDTH, 2.6))
        axes = figure.add_axes((0.17, 0.17, 0.76, 0.73))  # the last label may overhang
        best = sorted(map(point, frontier(rows, percentile)))
        axes.plot([x for x, _ in best], [y for _, y in best], color=INK, lw=1)
        for row in rows:
            if row["label"] in CONTROLS:
                axes.axhline(row["ndcg_at_10"], linewidth=0.9, **self._looks[row["label"]])
            else:
                axes.plot(*point(row), **self._looks[row["label"]])
        _latency_axis(axes, [point(row)[0] for row in rows if row["timed_requests"]] or [1])
        top = max(row["ndcg_at_10"] for row in rows) * 1.12 or 1
        axes.set(title=f"K={rows[0]['k']}", ylabel="NDCG@10", ylim=(0, top))
        axes.set_xlabel(f"{PERCENTILES[percentile]} of latency, ms")
        return figure

    def _legend(self, rows: list[Row]) -> Figure:
        labels = dict.fromkeys(row["label"] for row in rows)
        figure = Figure(figsize=(WIDTH, 0.2 + 0.2 * len(labels)))
        marks = [Line2D([], [], **self._looks[label]) for label in labels]
        figure.legend(marks, [_short(label) for label in labels], loc="upper left", frameon=False)
        return figure


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text, format="svg", metadata=blank)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _latency_axis(axes: Axes, latencies: list[float]) -> None:
    low, high = min(latencies) / 1.6, max(latencies) * 1.6
    axes.set(xscale="log", xlim=(low, high))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 40 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.xaxis.set_minor_locator(NullLocator())


def _short(label: str) -> str:
    """Keeps the end too, where the models of two backends of one name differ."""
    label = " ".join(label.split())
    return label if len(label) <= 40 else f"{label[:21]}…{label[-18:]}"
