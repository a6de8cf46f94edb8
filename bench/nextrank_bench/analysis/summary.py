"""The figures that a run keeps in its own folder."""

from collections.abc import Iterator

from nextrank_bench.analysis.merging import panels_of
from nextrank_bench.analysis.panels import Panel
from nextrank_bench.analysis.quality import quality_rows
from nextrank_bench.analysis.scenarios import scenario_rows
from nextrank_bench.analysis.significance import significance_rows
from nextrank_bench.analysis.verdict import verdict_rows
from nextrank_bench.results import Row, Run


def summarise(run: Run) -> Iterator[Row]:
    """Fills in the run's summary, and returns each case's scores."""
    summary = run.summary
    panels, *other_orders = (panels_of([run], order) for order in summary.settings.orders)
    quality = [row for panel in panels for row in quality_rows(panel)]
    summary.cost_usd = run.cost_usd
    summary.rows = quality + [r for more in other_orders for p in more for r in quality_rows(p)]
    summary.verdicts = verdict_rows(quality, significance_rows(panels), None)
    summary.scenarios = [row for panel in panels for row in scenario_rows(panel)]
    return (row for panel in panels for row in _scores(panel))


def _scores(panel: Panel) -> Iterator[Row]:
    columns: dict[str, dict[str, list[float]]] = {}
    for label, outcome in panel.outcomes.items():
        for metric, values in {**outcome.returned._asdict(), "auc": outcome.auc}.items():
            columns.setdefault(metric, {})[label] = values.round(6).tolist()
    for place, case in sorted(enumerate(panel.cases), key=lambda pair: pair[1].line or 0):
        yield {
            "cases": case.cases,
            "line": case.line,
            "user": case.user,
            "time": case.time,
            "k": panel.key["k"],
            **{
                metric: {label: values[place] for label, values in by_label.items()}
                for metric, by_label in columns.items()
            },
        }
