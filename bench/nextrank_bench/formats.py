"""How figures are written for people."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from nextrank_bench.results import Row

MISSING = "\N{EN DASH}"


def fixed(value: float | None, spec: str = ".3f") -> str:
    return MISSING if value is None else format(value, spec)


def share(value: float) -> str:
    """Write a percentage, with a decimal near either end, where a whole number would mislead."""
    return format(value, ".1%" if 0 < value < 0.05 or 0.99 < value < 1 else ".0%")


def ms(value: float | None) -> str:
    if value is None:
        return MISSING
    return format(value, ",.0f" if value >= 100 else ".1f" if value >= 10 else ".2f")


def dollars(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"${value:,.2f}" if value >= 0.1 or value == 0 else f"${value:.2g}"


def interval(ends: Row, spec: str = ".3f") -> str:
    if ends["low"] is None:
        return ""
    high = "\N{INFINITY}" if ends["high"] is None else format(ends["high"], spec)
    return f"[{ends['low']:{spec}}, {high}]"


def ms_interval(ends: Row) -> str:
    return f"[{ms(ends['low'])}, {ms(ends['high'])}]"


def excludes_zero(ends: Row) -> bool:
    return ends["low"] is not None and ends["high"] is not None and ends["low"] * ends["high"] > 0


def lift(row: Row) -> str:
    if row["lift"] is None:
        return MISSING
    ends = "" if row["label"] == "retriever" else interval(row["lift_ci"], ".2f")
    return f"{row['lift']:.2f}\N{MULTIPLICATION SIGN} {ends}".strip()


def moment(seconds: float | None) -> str:
    since = timedelta(seconds=seconds or 0)
    return f"{datetime.fromtimestamp(0, UTC) + since:%Y-%m-%d %H:%M:%S} UTC"


def sample_size(row: Row) -> str:
    users = count(row["users"], "user")
    return users if row["cases"] == row["users"] else f"{row['cases']:,} cases of {users}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(row: Row) -> str:
    if row["protocol"] == "catalog":
        return f"top {row['k']}"
    return f"whole lists of up to {row['k']}" if row["whole_lists"] else f"K={row['k']}"


def title(row: Row) -> str:
    """Names the cases, protocol and users that a row is about."""
    parts = [row["dataset"], lists_from(row), f"{row['protocol']} protocol"]
    return " \N{MIDDLE DOT} ".join(filter(None, [*parts, row["sample"]]))


def lists_from(row: Row) -> str:
    return "no retriever" if row["list_source"] == "none" else f"{row['retriever']} retriever"


def retriever_name(row: Row) -> str:
    """Name the retriever so that nextrank's own is never taken for the user's."""
    if row["list_source"] == "nextrank":
        return f"nextrank's own {row['bundle_retriever'] or 'retriever'}"
    return "the retriever"


def thin_tail(row: Row) -> bool:
    """Whether too few requests were timed to bound the 99th percentile."""
    return bool(row["timed_requests"]) and row["p99_ms_ci"]["high"] is None


def difference(row: Row) -> str:
    return f"{fixed(row['difference'], '+.3f')} {interval(row['difference_ci'], '+.3f')}".strip()


LIST_COLUMNS: dict[str, Callable[[Row], str]] = {
    "NDCG@10": lambda row: fixed(row["ndcg_at_10"]),
    "change by rules [95%]": difference,
    "items\nshown": lambda row: f"{row['items_shown']:,}",
    "catalog\ncoverage": lambda row: fixed(row["catalog_coverage"], ".1%"),
    "variety": lambda row: fixed(row["variety"]),
    "novelty,\nbits": lambda row: fixed(row["novelty_bits"], ".2f"),
    "new to\nthe user": lambda row: fixed(row["new_to_user"], ".1%"),
    "removed\nper list": lambda row: fixed(row["removed"] or None, ".1f"),
}
