"""The decision in words: what to deploy, how sure that is, and what it costs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nextrank_bench import formats
from nextrank_bench.analysis.caveats import caveats
from nextrank_bench.analysis.decision import Decision, standing
from nextrank_bench.analysis.grouping import grouped, panel_of
from nextrank_bench.analysis.headline import headline
from nextrank_bench.results import Row
from nextrank_bench.stats import ALPHA

KEY = (
    *("dataset", "retriever", "protocol", "sample", "k", "whole_lists", "users", "cases"),
    "list_source",
)
STANDINGS = {
    "better": "is better than",
    "worse": "is worse than",
    "unclear": "cannot be told apart from",
}


def verdict_rows(
    quality: Sequence[Row], tests: Sequence[Row], budget_ms: float | None
) -> list[Row]:
    return [_verdict(decision) for decision in _decisions(quality, tests, budget_ms)]


def budget_rows(quality: Sequence[Row], tests: Sequence[Row]) -> list[Row]:
    """The verdict at each budget where it changes. Each holds until the next one's budget."""
    rows: list[Row] = []
    for decision in _decisions(quality, tests, 0):
        steps: dict[tuple[str, str], Row] = {}
        for budget in sorted({0, *(row["latency_ms"]["p99"] for row in decision.backends)}):
            verdict = _verdict(replace(decision, budget_ms=budget))
            steps.setdefault((verdict["headline"], verdict["reasons"]), verdict)
        rows += steps.values()
    return rows


def _decisions(
    quality: Sequence[Row], tests: Sequence[Row], budget_ms: float | None
) -> Iterator[Decision]:
    tests_of = grouped(tests, panel_of)
    for key, rows in grouped(quality, panel_of).items():
        pairs = {(test["label"], test["reference"]): test for test in tests_of.get(key, ())}
        yield Decision(rows, pairs, budget_ms)


def _verdict(decision: Decision) -> Row:
    best = decision.affordable[0] if decision.affordable else {}
    test = decision.test(best, decision.retriever) if best else {}
    return {
        **{name: decision.retriever[name] for name in KEY},
        "budget_ms": decision.budget_ms,
        "deploy": _deployed(decision),
        "ready": decision.is_ready,
        "best": best.get("label"),
        "ndcg_at_10": best.get("ndcg_at_10"),
        "lift": best.get("lift"),
        "lift_ci": best.get("lift_ci", {"low": None, "high": None}),
        "p99_ms": best["latency_ms"]["p99"] if best else None,
        "p_holm": test.get("p_holm"),
        "beats_retriever": bool(test) and standing(test) == "better",
        "best_at_any_latency": decision.backends[0]["label"] if decision.backends else None,
        "possibly_leaked": decision.possibly_leaked,
        "headline": headline(decision),
        "reasons": "\n".join(_reasons(decision)),
        "cautions": list(caveats(decision)),
    }


def _deployed(decision: Decision) -> str | None:
    nothing = decision.choice is decision.retriever and not decision.has_retriever
    return None if nothing or not decision.backends else decision.choice["label"]


def _reasons(decision: Decision) -> Iterator[str]:
    if not decision.backends:
        return
    choice, retriever, overall = decision.choice, decision.retriever, decision.backends[0]
    # Where speed is not the obstacle, the figures must show what is.
    nothing_wins = decision.at_any_latency.choice is retriever
    yield from _comparisons(
        decision.at_any_latency if nothing_wins and not decision.model else decision
    )
    if choice is not retriever:
        yield _price(choice)
    if overall not in decision.affordable and overall["ndcg_at_10"] > choice["ndcg_at_10"]:
        yield (
            f"At any latency the best backend is {overall['label']}, with "
            f"{overall['ndcg_at_10']:.3f} in {_tail(overall)}"
        )
    if retriever["list_source"] == "nextrank":
        yield (
            f"These lists came from {formats.retriever_name(retriever)}. If you have a retriever "
            "of your own, give its lists as --cases to compare with it."
        )
    if not decision.has_retriever:
        yield "The cases have no retriever's lists, so the tables count the retriever as zero."
    elif retriever["protocol"] == "catalog" and not retriever["ndcg_at_10"]:
        yield "The retriever counts as zero, as the cases have no lists with a target near the top."
    if retriever["protocol"] == "paper":
        scores = {row["label"]: row["ndcg_at_10"] for row in decision.rows}
        yield (
            f"Under the paper's protocol a random order scores {scores['random']:.3f} and the "
            f"reversed retriever {scores['reversed']:.3f}; decide on the natural protocol."
        )


def _comparisons(decision: Decision) -> Iterator[str]:
    model, rule = decision.model, decision.rule
    retriever = decision.retriever if decision.has_retriever else None
    asked = [(model, retriever), (model, rule)]
    if decision.choice is not model:
        asked.append((rule, retriever))
    pairs = [(row, other) for row, other in asked if row and other]
    if pairs:
        yield f"On NDCG@10 over {formats.sample_size(decision.retriever)}:"
    yield from (_comparison(row, other, decision.test(row, other)) for row, other in pairs)


def _comparison(row: Row, other: Row, test: Row) -> str:
    name = formats.retriever_name(other) if other["kind"] == "control" else other["label"]
    return (
        f"{row['label']} ({row['ndcg_at_10']:.3f}) {STANDINGS[standing(test)]} {name} "
        f"({other['ndcg_at_10']:.3f}): {formats.difference(test)}, "
        f"adjusted p = {test['p_holm']:.4f}.{disagreement(test)}"
    )


def disagreement(test: Row) -> str:
    """Why an interval seems to say something else than its test, if it does."""
    if formats.excludes_zero(test["difference_ci"]) == test["significant"]:
        return ""
    if test["significant"]:
        return " The interval touches zero, so this is a close call."
    if test["family_size"] > 1 and test["p"] < ALPHA:
        return (
            " The interval is for this comparison alone; among the "
            f"{test['family_size']} that were made, chance could give such a gap."
        )
    return " The interval leaves out zero, but the test is stricter and needs more users."


def _price(row: Row) -> str:
    cost = row["cost_per_1000_usd"]
    paid = f"costs {formats.dollars(cost)} per 1,000 requests" if cost else "has no vendor's fee"
    return (
        f"{row['label']} {paid}. It takes {formats.ms(row['latency_ms']['p50'])} ms at the median "
        f"and {_tail(row)}"
    )


def _tail(row: Row) -> str:
    tail = f"{formats.ms(row['latency_ms']['p99'])} ms at the 99th percentile"
    if formats.thin_tail(row):
        requests = formats.count(row["timed_requests"], "request")
        return f"{tail}, which rests on too few ({requests}) and may be much higher."
    return f"{tail} {formats.ms_interval(row['p99_ms_ci'])}."
