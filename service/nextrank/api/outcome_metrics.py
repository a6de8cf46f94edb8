"""Gives Prometheus the console's counts, straight from the store, so that the two agree."""

from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from nextrank.live.sheets import read_sheet
from nextrank.live.state import Live
from nextrank.live.stores.base import StoreError
from nextrank.outcomes.sums import ALL_TIME, MILLION, Sheet

# They are gauges, as a late click can move an order from one scenario to another.
FIGURES = {
    "rankings": "Rankings logged so far, by all replicas.",
    "clicks": "Shown items that users acted on.",
    "orders": "Orders attributed.",
    "money": "Money attributed.",
    "fallbacks": "Rankings that a fallback answered.",
}


class _SumsCollector:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet

    def collect(self) -> list[Metric]:
        families: list[Metric] = []
        for figure, text in FIGURES.items():
            family = GaugeMetricFamily(f"nextrank_scenario_{figure}", text, labels=["scenario"])
            for scenario in sorted(self._sheet["rankings"]):
                count = self._sheet[figure][scenario]
                family.add_metric([scenario], count / MILLION if figure == "money" else count)
            families.append(family)
        return families


def sums_as_metrics(live: Live) -> bytes:
    """Return the lines for a scrape, which must not wait for a store that is down."""
    try:
        sheet = Sheet() if live.warning else read_sheet(live.store, ALL_TIME)
    except StoreError:
        sheet = Sheet()
    return generate_latest(_SumsCollector(sheet))
