"""Says a decision in a sentence or two."""

from collections.abc import Iterator

from nextrank_bench import formats
from nextrank_bench.analysis.decision import Decision, standing


def headline(decision: Decision) -> str:
    return " ".join([_advice(decision), *_passed_over(decision)])


def _advice(decision: Decision) -> str:
    choice = decision.choice
    if not decision.backends:
        return f"There is no verdict: {_why_no_verdict(decision)}."
    if decision.rests_on_leak:
        best = decision.affordable[0]["label"]
        return f"{best} scores best, but the run is possibly leaked: do not rely on it."
    if choice is decision.model:
        return _deploy(decision)
    if choice is decision.rule:
        return f"Use the simple rule {choice['label']}: {_why_the_rule(decision)}."
    if not decision.has_retriever:
        return f"Deploy nothing yet: {_why_nothing(decision)}."
    opening = "Keep your retriever"
    if choice["list_source"] != "caller":
        opening = f"Use {formats.retriever_name(choice)} alone"
    return f"{opening}: {_why_the_retriever(decision)}."


def _why_no_verdict(decision: Decision) -> str:
    if not decision.entrants:
        return "passthrough only keeps the order that it is sent, and no other backend ran"
    if all(row["failed_share"] == 1 for row in decision.entrants):
        return "no backend answered"
    return "no case has an answer from every backend"


def _deploy(decision: Decision) -> str:
    model, rule = decision.choice, decision.rule
    beaten = [formats.retriever_name(model)] if decision.has_retriever else []
    if rule and decision.beats(model, rule):
        beaten.append("the simple rules")
    if not beaten:
        return f"{model['label']} scores best, but there is no retriever or rule that it beats."
    return f"Deploy {model['label']}: it beats {' and '.join(beaten)}."


def _why_the_rule(decision: Decision) -> str:
    if decision.model:
        return _against_the_choice(decision)
    if decision.has_retriever:
        return f"it beats {formats.retriever_name(decision.retriever)}"
    return "it scores best"


def _why_nothing(decision: Decision) -> str:
    if decision.at_any_latency.choice is not decision.retriever:
        return "no backend that finds the targets is fast enough"
    return f"no {_backend(decision)} scores clearly above zero"


def _why_the_retriever(decision: Decision) -> str:
    """Speed is blamed only where a slower backend would be chosen."""
    model, slower = decision.model, decision.at_any_latency.choice
    if slower is decision.retriever:
        # A bundle's retriever can run as a backend too, and is no rival to itself.
        if model and model["backend"] != model["bundle_retriever"]:
            return _against_the_choice(decision)
        return f"no {_backend(decision)} beats it"
    if not decision.affordable:
        return "no backend is fast enough"
    if model:
        return f"{_against_the_choice(decision)}, and {slower['label']} is too slow"
    return f"{slower['label']} beats it, but is too slow"


def _backend(decision: Decision) -> str:
    return "reliable backend" if decision.unreliable else "backend"


def _against_the_choice(decision: Decision) -> str:
    model = decision.model or decision.choice
    worse = standing(decision.test(model, decision.choice)) == "worse"
    return f"{model['label']} is {'worse' if worse else 'not clearly better'}"


def _passed_over(decision: Decision) -> Iterator[str]:
    """Name each backend whose failures may have changed the advice."""
    for row in decision.unreliable:
        if row["failed_share"] == 1:
            yield f"{row['label']} failed every request."
        elif not decision.backends:
            yield f"{row['label']} failed {formats.share(row['failed_share'])} of its requests."
        elif row["ndcg_at_10"] > decision.choice["ndcg_at_10"]:
            share = formats.share(row["failed_share"])
            yield f"{row['label']} scores higher, but failed {share} of its requests."
    if decision.needed_retries:
        yield f"First find out why {decision.choice['label']} failed before the run was resumed."
