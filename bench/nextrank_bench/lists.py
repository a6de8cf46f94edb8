"""What the top of a list offers apart from accuracy: variety and novelty."""

import re
from collections.abc import Sequence
from itertools import combinations
from math import log2
from statistics import fmean

from nextrank.data.case_lines import id_in
from nextrank_bench.client import Client
from nextrank_bench.past import Past
from nextrank_bench.plan import Job
from nextrank_bench.results import Row

Traits = dict[str, frozenset[str]]  # by field
NOT_TRAITS = ("id", "description", "attributes")


class ListJudge:
    def __init__(self, client: Client, pasts: Sequence[Past]) -> None:
        self._client, self._pasts = client, pasts
        self._totals = [past.counts.total() for past in pasts]
        self._catalog: dict[str, Traits] = {}

    def judge(self, job: Job, top: Sequence[str]) -> Row:
        if not top:
            return {}
        counts, total = self._pasts[job.cell.cases].counts, self._totals[job.cell.cases]
        bits = fmean(log2((total + 1) / (counts[name] + 1)) for name in top)
        return {
            "variety": variety(self._traits(job, top)),
            "novelty_bits": round(bits, 4) if total else None,
        }

    def _traits(self, job: Job, top: Sequence[str]) -> list[Traits]:
        if unknown := [name for name in top if name not in self._catalog]:
            found = {item["id"]: traits_of(item) for item in self._client.items(unknown)}
            self._catalog |= {name: found.get(name, {}) for name in unknown}
        inline = {id_in(item): item for item in job.sent.candidates if isinstance(item, dict)}
        return [self._catalog[name] | traits_of(inline.get(name, {})) for name in top]


def traits_of(item: Row) -> Traits:
    """The title's words, and each category or attribute that is text."""
    traits = {}
    for name, value in (item | (item.get("attributes") or {})).items():
        if name == "title" and isinstance(value, str):
            value = re.findall(r"\w+", value.casefold())
        values = [v for v in (value if isinstance(value, list) else [value]) if isinstance(v, str)]
        if any(values) and name not in NOT_TRAITS:
            traits[name] = frozenset(values)
    return traits


def variety(items: Sequence[Traits]) -> float | None:
    """The mean Jaccard distance over pairs of items, and over the fields that both have."""
    distances = [
        fmean(1 - len(one[f] & other[f]) / len(one[f] | other[f]) for f in fields)
        for one, other in combinations(items, 2)
        if (fields := one.keys() & other.keys())
    ]
    return round(fmean(distances), 4) if distances else None
