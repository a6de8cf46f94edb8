"""Sets a new bundle against the old one and the simple rules, and says whether it may go live."""

from collections.abc import Sequence

from nextrank.bundle import Bundle
from nextrank.data.options import Report
from nextrank.gate.comparison import CONFIDENCE, TOP, Difference, difference, measure
from nextrank.schema.cases import Case

BEST_FIRST = ("fusion", "sasrec", "dcnv2", "lightgcn", "popularity")
RULES = ("popularity", "buy-again", "recent", "trending")
OLD = "the old bundle"
RETRIEVER = "the retriever's order"


def reasons_to_refuse(
    new: Bundle,
    old: Bundle | None,
    cases: Sequence[Case],
    own_lists: bool,
    device: str,
    report: Report,
) -> list[str]:
    """`own_lists` says that the lists are in the order of the user's retriever."""
    model = _model(new)
    rules = [rule for rule in RULES if rule != model]
    rivals = measure(new.path, [model, *rules, *["passthrough"] * own_lists], cases, device)
    ours = rivals.pop(model)
    if own_lists:
        rivals[RETRIEVER] = rivals.pop("passthrough")
    if old:
        rivals = {OLD: measure(old.path, [_model(old)], cases, device)[_model(old)], **rivals}
    leads = {name: difference(ours, theirs, cases) for name, theirs in rivals.items()}
    table = (f"  {name:22}{rivals[name].mean():7.4f}  {_span(leads[name])}" for name in rivals)
    title = f"Gate: NDCG@{TOP}, and the new model's lead with its {CONFIDENCE:.0%} interval"
    if any(case.shown is not None for case in cases):
        title += ". Clicks are weighted by position, so figures can pass 1."
    report("\n".join([title, f"  {f'the new {model}':22}{ours.mean():7.4f}", *table]))
    reasons = []
    for name in (name for name, lead in leads.items() if lead.is_worse):
        if old and difference(rivals[OLD], rivals[name], cases).is_worse:
            # A refusal would only keep a model that has the same fault and is older.
            report(f"Gate: {name} beats the old model and the new one. Consider serving that.")
        else:
            reasons.append(f"It ranks worse than {name}: NDCG@{TOP} {_span(leads[name])}.")
    return reasons


def _span(lead: Difference) -> str:
    return f"{lead.mean:+.4f} [{lead.low:+.4f}, {lead.high:+.4f}]"


def _model(bundle: Bundle) -> str:
    return next(name for name in BEST_FIRST if name in bundle.manifest.models)
