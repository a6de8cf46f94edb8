"""The decision in words: what to deploy, how sure that is, and what it costs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nextrank_bench import formats
from nextrank_bench.analysis.decision import Decision, standing
from nextrank_bench.analysis.grouping import grouped, panel_of
from nextrank_bench.results import Row
from nextrank_bench.stats import ALPHA

KEY = ("dataset", "retriever", "protocol", "sample", "k", "whole_lists", "users", "cases")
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
        "deploy": decision.choice["label"] if decision.backends else None,
        "best": best.get("label"),
        "ndcg_at_10": best.get("ndcg_at_10"),
        "lift": best.get("lift"),
        "lift_ci": best.get("lift_ci", {"low": None, "high": None}),
        "p99_ms": best["latency_ms"]["p99"] if best else None,
        "p_holm": test.get("p_holm"),
        "beats_retriever": bool(test) and standing(test) == "better",
        "best_at_any_latency": decision.backends[0]["label"] if decision.backends else None,
        "possibly_leaked": _leaked(decision),
        "headline": _headline(decision),
        "reasons": "\n".join(_reasons(decision)),
    }


def _leaked(decision: Decision) -> bool:
    return any(row["possibly_leaked"] for row in (*decision.affordable[:1], decision.choice))


def _headline(decision: Decision) -> str:
    choice, model, rule = decision.choice, decision.model, decision.rule
    if not decision.backends:
        return "No case has an answer from every backend, so there is no verdict."
    if not decision.affordable:
        return "Keep your retriever: no backend is fast enough."
    if _leaked(decision):
        best = decision.affordable[0]["label"]
        return f"{best} scores best, but the run is possibly leaked: do not rely on it."
    if choice is model:
        rules = " and the simple rules" if rule and decision.beats(model, rule) else ""
        return f"Deploy {model['label']}: it beats the retriever{rules}."
    opening = "Keep your retriever"
    if choice is rule:
        opening = f"Use the simple rule {rule['label']}"
    if model is None:
        return f"{opening}: {'it beats the retriever' if choice is rule else 'no rule beats it'}."
    if standing(decision.test(model, choice)) == "worse":
        return f"{opening}: {model['label']} is worse."
    return f"{opening}: {model['label']} is not clearly better."


def _reasons(decision: Decision) -> Iterator[str]:
    if not decision.backends:
        return
    model, rule, retriever = decision.model, decision.rule, decision.retriever
    asked = [(model, retriever), (model, rule)]
    if decision.choice is not model:
        asked.append((rule, retriever))
    pairs = [(row, other) for row, other in asked if row and other]
    if pairs:
        yield f"On NDCG@10 over {formats.sample_size(retriever)}:"
    yield from (_comparison(row, other, decision.test(row, other)) for row, other in pairs)
    if decision.choice is not retriever:
        yield _price(decision.choice)
    if (overall := decision.backends[0]) not in decision.affordable:
        yield (
            f"At any latency the best backend is {overall['label']}, with "
            f"{overall['ndcg_at_10']:.3f} in {_tail(overall)}"
        )
    if retriever["protocol"] == "catalog" and not retriever["ndcg_at_10"]:
        yield "The retriever counts as zero, as the cases have no lists with a target near the top."
    if retriever["protocol"] == "paper":
        scores = {row["label"]: row["ndcg_at_10"] for row in decision.rows}
        yield (
            f"Under the paper's protocol a random order scores {scores['random']:.3f} and the "
            f"reversed retriever {scores['reversed']:.3f}; decide on the natural protocol."
        )


def _comparison(row: Row, other: Row, test: Row) -> str:
    name = "the retriever" if other["kind"] == "control" else other["label"]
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
