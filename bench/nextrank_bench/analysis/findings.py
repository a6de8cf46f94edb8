"""Every figure of a report, as the tables that its JSON and CSV files hold."""

from collections.abc import Sequence

from nextrank_bench.analysis.merging import panels_of
from nextrank_bench.analysis.quality import quality_rows
from nextrank_bench.analysis.retrievers import retriever_rows
from nextrank_bench.analysis.robustness import order_test_rows, robustness_rows, trials_of
from nextrank_bench.analysis.scenarios import scenario_rows
from nextrank_bench.analysis.significance import significance_rows
from nextrank_bench.analysis.slices import slice_rows
from nextrank_bench.analysis.verdict import budget_rows, verdict_rows
from nextrank_bench.cautions import cautions
from nextrank_bench.errors import BenchError
from nextrank_bench.results import Row, Run

Findings = dict[str, list[Row]]
SHOWN_SETTINGS = {"protocol", "seed", "concurrency", "shuffles", "live"}


def analyse(runs: Sequence[Run], budget_ms: float, reference: str = "retriever") -> Findings:
    panels = panels_of(runs)
    labels = {label: None for panel in panels for label in panel.outcomes}
    if reference not in labels:
        raise BenchError(f"no results for the reference {reference!r}; there are {list(labels)}")
    quality = [row for panel in panels for row in quality_rows(panel)]
    tests = significance_rows(panels, reference)
    trials = trials_of(runs)
    return {
        "verdicts": verdict_rows(quality, tests, budget_ms),
        "budgets": budget_rows(quality, tests),
        "quality": quality,
        "significance": tests,
        "slices": [row for panel in panels for row in slice_rows(panel)],
        "scenarios": [row for panel in panels for row in scenario_rows(panel)],
        "robustness": robustness_rows(trials),
        "order_tests": order_test_rows(trials),
        "retrievers": retriever_rows(panels),
        "runs": [row for run in runs for row in _run_rows(run)],
    }


def _run_rows(run: Run) -> list[Row]:
    summary, bundle = run.summary, run.summary.service.bundle or {}
    noted = list(cautions(run))
    return [
        {
            "folder": str(run.folder),
            "started": summary.started,
            "status": summary.status,
            **cases.model_dump(mode="json", exclude={"coverage"}),
            **summary.settings.model_dump(include=SHOWN_SETTINGS),
            "models": {name: run.identity(name) for name in summary.settings.names},
            "bundle": {
                name: bundle.get(name)
                for name in ("name", "version", "recipe", "holdout", "repeats")
            },
            "possibly_leaked": summary.possibly_leaked,
            "cautions": noted,
        }
        for cases in summary.cases
    ]
