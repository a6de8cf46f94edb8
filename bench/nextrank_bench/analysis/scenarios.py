"""What a scenario's rules cost in quality, and what they buy."""

from statistics import fmean

from nextrank_bench.analysis.panels import Entry, Panel
from nextrank_bench.results import Row

PER_LIST = ("variety", "novelty_bits", "new_to_user", "removed")


def scenario_rows(panel: Panel) -> list[Row]:
    """A row for each method whose lists were judged, a scenario's after its backend's."""
    judged = [e for e in panel.compared if panel.cases and e.run.summary.settings.judges_lists]
    backends = [entry.cell.backend for entry in judged]
    judged.sort(key=lambda entry: backends.index(entry.cell.backend))
    return [_row(panel, entry) for entry in judged]


def _row(panel: Panel, entry: Entry) -> Row:
    records = panel.records(entry)
    shown = len({name for record in records for name in record.top})
    catalog = entry.run.summary.service.catalog_size
    row = {
        **panel.key,
        "label": entry.label,
        "scenario": entry.cell.scenario,
        **panel.size,
        "ndcg_at_10": float(panel.ndcg(entry.label).mean()),
        "difference": None,
        "difference_ci": {"low": None, "high": None},
        "items_shown": shown,
        "catalog_coverage": shown / max(catalog, shown) if catalog else None,
    }
    for name in PER_LIST:
        values = [value for record in records if (value := getattr(record, name)) is not None]
        row[name] = fmean(values) if values else None
    alone = entry.label.removesuffix(f" + {entry.cell.scenario}")
    if entry.cell.scenario and alone in panel.outcomes:
        row |= panel.difference(entry.label, alone)
    return row
