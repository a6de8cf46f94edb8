"""Reads a period's sums as the figures that the console and the online report show."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta
from heapq import nsmallest
from typing import Any

from nextrank.outcomes.sums import FIGURES, MILLION, Sheet, quantile

EPOCH = date(1970, 1, 1)
TOP_ITEMS, TOP_QUERIES = 10, 20

Row = dict[str, Any]


def by_scenario(days: Mapping[int, Sheet]) -> Row:
    """Return the figures of each day and scenario, of each scenario, of all, and of the shop."""
    period = Sheet(days.values())
    total = _figures(period, _scenarios(period))
    del total["users"]  # one user may be in several scenarios
    shop = period["shop"]
    return {
        "days": [
            {"day": str(date_of(day)), **row} for day in sorted(days) for row in _rows(days[day])
        ],
        "scenarios": _rows(period),
        "total": total,
        "shop": {
            "events": shop["events"],
            "orders": shop["orders"],
            "money": shop["money"] / MILLION,
        },
    }


def top_items(items: Sheet, by: str) -> list[Row]:
    counts = {name: items[name] for name in ("shown", "clicks", "bought")}
    return [
        {"id": key, **{name: counts[name][key] for name in counts}}
        | {"money": items["money"][key] / MILLION}
        for key in _commonest(counts[by], TOP_ITEMS)
    ]


def empty_searches(items: Sheet) -> list[Row]:
    """Return the commonest queries that never got a click, or that never matched an item."""
    clicked, unmatched = items["searches_with_a_click"], items["no_results"]
    searches = items["searches"].items()
    empty = {query: n for query, n in searches if not clicked[query] or unmatched[query] == n}
    return [
        {"query": query, "searches": empty[query], "no_results": unmatched[query]}
        for query in _commonest(empty, TOP_QUERIES)
    ]


def date_of(day: int) -> date:
    return EPOCH + timedelta(day)


def _commonest(counts: Mapping[str, int], most: int) -> list[str]:
    return [name for _, name in nsmallest(most, ((-n, k) for k, n in counts.items() if n > 0))]


def _scenarios(sheet: Sheet) -> list[str]:
    return sorted({name for figure in FIGURES for name, count in sheet[figure].items() if count})


def _rows(sheet: Sheet) -> list[Row]:
    return [{"scenario": name or None, **_figures(sheet, [name])} for name in _scenarios(sheet)]


def _figures(sheet: Sheet, scenarios: list[str]) -> Row:
    row: Row = {figure: sum(sheet[figure][name] for name in scenarios) for figure in FIGURES}
    latency = sum((sheet[f"latency {name}"] for name in scenarios), Counter[str]())
    times = {"p50_ms": quantile(latency, 0.5), "p99_ms": quantile(latency, 0.99)}
    return row | {"money": row["money"] / MILLION} | times
