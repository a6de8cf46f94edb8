"""Paired tests of NDCG@10 against a reference method."""

from collections.abc import Callable, Hashable, Sequence

from nextrank_bench import stats
from nextrank_bench.analysis.grouping import block_of, grouped
from nextrank_bench.analysis.panels import Panel
from nextrank_bench.results import Row


def significance_rows(panels: Sequence[Panel], reference: str = "retriever") -> list[Row]:
    """Against the retriever, each simple rule and `reference`."""
    rules = [entry.label for panel in panels for entry in panel.compared if entry.kind == "rule"]
    references = dict.fromkeys(["retriever", *rules, reference])
    rows = [row for name in references for panel in panels for row in _against(panel, name)]
    return corrected(rows, family=lambda row: (block_of(row), row["reference"]))


def corrected(rows: list[Row], family: Callable[[Row], Hashable]) -> list[Row]:
    """Adds Holm's correction, within each family of tests."""
    for tests in grouped(rows, family).values():
        for row, p in zip(tests, stats.holm([row["p"] for row in tests]), strict=True):
            row.update(p_holm=p, family_size=len(tests), significant=p < stats.ALPHA)
    return rows


def _against(panel: Panel, reference: str) -> list[Row]:
    if not (panel.cases and reference in panel.outcomes):
        return []
    return [
        {
            **panel.key,
            "label": entry.label,
            "reference": reference,
            **panel.size,
            **panel.difference(entry.label, reference),
            "p": stats.sign_flip_p(panel.flipped[entry.label] - panel.flipped[reference]),
        }
        for entry in panel.compared
        if entry.label != reference and entry.kind != "control"
    ]
