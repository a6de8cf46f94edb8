"""Formats the quality table that `nextrank train` ends with, and its verdict."""

from collections.abc import Iterator
from typing import Any

from nextrank.bundle import Manifest

RULES = ("buy-again", "recent", "trending", "popularity")
LIVE = ", live"
OWN_RETRIEVER = "retriever"
FEWEST_TO_TRUST = 100


def describe(manifest: Manifest) -> str:
    tables = [_table(name, result, manifest) for name, result in manifest.metrics.items()]
    if not tables:
        tables.append("No event is held out, so there are no cases for the bench.")
    return "\n".join([*tables, *_pages(manifest)])


def _pages(manifest: Manifest) -> Iterator[str]:
    if not manifest.pages:
        return
    judged = "held-out events"
    if manifest.holdout == "none":
        judged = "the last validation events"
    yield f"\nNDCG@10 of each page, or its top ten's share of the money, on {judged}"
    yield f"{'page':17}{'cases':>6}{'fusion':>8}{'rule':>8}  {'the rule':24}fusion is"
    behind = []
    for row in manifest.pages:
        lead = row.fusion - row.rule
        verdict = "about level" if abs(lead) <= 2 * row.error else "ahead" if lead > 0 else "behind"
        behind += [row.page] * (verdict == "behind")
        figures = f"{row.cases:6,}{row.fusion:8.3f}{row.rule:8.3f}"
        yield f"{row.page:17}{figures}  {row.rule_name:24}{verdict}"
    if behind:
        yield f"Use the simple rule for {', '.join(behind)}, or give `train` more to learn from.\n"
    else:
        yield "No simple rule is clearly better than `fusion` on any of these pages.\n"


def _table(retriever: str, result: dict[str, Any], manifest: Manifest) -> str:
    count, rows = result["users"], result["models"]
    coverage = rows[retriever]["coverage"]
    unit = "cases" if retriever == OWN_RETRIEVER else "users"
    if retriever != OWN_RETRIEVER:
        title = f"Held-out quality, reranking {retriever}'s top 200 for {count:,} users"
    elif manifest.holdout == "none":
        title = f"Quality on your last {count:,} cases, before they were learned too"
    else:
        title = f"Held-out quality on your newest {count:,} cases"
    lines = [
        f"\n{title}",
        f"{'':16}{f'all {unit}':>17}{f'target retrieved ({coverage:.0%})':>26}",
        f"{'model':16}{'NDCG@10':>9}{'HR@10':>8}{'NDCG@10':>18}{'HR@10':>8}",
    ]
    for name, row in rows.items():
        hits = row["hr_at_10"]
        lines.append(
            f"{name:16}{row['ndcg_at_10']:9.4f}{hits:8.4f}"
            f"{row['retrieved_ndcg_at_10']:18.4f}{hits / (coverage or 1):8.4f}"
        )
    lines += _verdicts({name: row["ndcg_at_10"] for name, row in rows.items()}, retriever)
    if (scored := round(count * coverage)) < FEWEST_TO_TRUST:
        lines.append(
            f"Only {scored} {unit} had a target in their list, so these figures tell little."
        )
    return "\n".join(lines) + "\n"


def _verdicts(ndcg: dict[str, float], retriever: str) -> list[str]:
    found = []
    for suffix, setting in (("", ""), (LIVE, "With live events, ")):
        if (own := ndcg.get(f"fusion{suffix}")) is None:
            continue
        rivals = [name for name in (retriever, *RULES, f"trending{suffix}") if name in ndcg]
        best = max(rivals, key=ndcg.__getitem__)
        rival = "the retriever's own order" if best == retriever else f"the rule `{best}`"
        if own > ndcg[best]:
            verdict = f"`fusion` is ahead of the simple rules and the retriever; next is {rival}."
        else:
            verdict = (
                f"`fusion` does not beat {rival}. Use that, or give `train` more to learn from."
            )
        found.append(setting + verdict)
    return found
