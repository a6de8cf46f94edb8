"""Compares a new bundle with the old one and the simple rules, and says what may go live."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from nextrank.bundle import Bundle
from nextrank.bundle.manifest import EvaluationRecord, Verdict
from nextrank.data.options import Report
from nextrank.schema.cases import Case
from nextrank.schema.items import MISSING
from nextrank.schema.subject import KINDS, Kind
from nextrank.training.gate.comparison import (
    CONFIDENCE,
    TOP,
    Difference,
    Gains,
    difference,
    ndcg,
    overlap,
)
from nextrank.training.gate.contender import MODEL, Rankings, Replay, answers
from nextrank.training.gate.evaluations import Evaluation

NEW, OLD = "the new model", "the old bundle"
TOLERANCE = 0.05  # a model that changed much must be shown to lose less than this share
LEAST_OVERLAP = 0.7  # with less, a model has changed much
LARGEST_LIFT = 0.05  # a new attribute that lifts NDCG by more than this share counts as a leak


class EvaluationResult(NamedTuple):
    evaluation: Evaluation
    gains: dict[str, Gains]  # by contender

    @property
    def title(self) -> str:
        return f"{KINDS[self.evaluation.kind]}, by {self.evaluation.judged_on}"

    def lead(self, over: str, of: str = NEW) -> Difference:
        return difference(self.gains[of], self.gains[over], self.evaluation.cases)


def judge(
    new: Bundle,
    old: Bundle | None,
    evaluations: Sequence[Evaluation],
    probes: Mapping[Kind, Sequence[Case]],
    replay: Replay,
    report: Report,
) -> Verdict:
    """Return the verdict on `new`. Neither bundle may have learned from the evaluations."""
    probed = [case for cases in probes.values() for case in cases] if old else []
    cases = [case for evaluation in evaluations for case in evaluation.cases]
    with_rules = [
        _is_decisive(evaluation) for evaluation in evaluations for _ in evaluation.cases
    ] + [False] * len(probed)
    ours = answers(new, [*cases, *probed], replay, with_rules) if cases or probed else []
    theirs = answers(old, [*cases, *probed], replay) if old else []
    for own, other in zip(ours, theirs or ours, strict=True):
        own |= {NEW: own[MODEL], OLD: other[MODEL]} if old else {NEW: own[MODEL]}
        del own[MODEL]

    remaining = iter(ours)
    results = [
        _result(evaluation, list(islice(remaining, len(evaluation.cases))))
        for evaluation in evaluations
    ]
    overlaps = {
        kind: float(
            np.mean([overlap(each[NEW], each[OLD]) for each in islice(remaining, len(asked))])
        )
        for kind, asked in probes.items()
        if old and asked
    }
    _show(results, overlaps, report)
    verdict = Verdict(evaluations=list(map(_record, results)), overlap=overlaps)
    verdict.reasons = [reason for result in results for reason in _losses(result, report)]
    if verdict.reasons:
        verdict.outcome = "refused"
    elif doubts := [each for kind in overlaps for each in _doubts(kind, overlaps[kind], results)]:
        verdict.outcome, verdict.reasons = "kept", doubts
    return verdict


def _is_decisive(evaluation: Evaluation) -> bool:
    """Say whether a loss here refuses a run, or only keeps the old network.

    Logged clicks favour the model that made the list, and baskets only stand in for similarity.
    """
    return evaluation.judged_on != "logged clicks" and evaluation.kind != "similar"


def _result(evaluation: Evaluation, rankings: Sequence[Rankings]) -> EvaluationResult:
    names = sorted(rankings[0], key=lambda name: (name != NEW, name != OLD))
    pairs = list(zip(rankings, evaluation.cases, strict=True))
    return EvaluationResult(
        evaluation, {n: np.array([ndcg(each[n], case) for each, case in pairs]) for n in names}
    )


def _losses(result: EvaluationResult, report: Report) -> Iterator[str]:
    """Yield a reason to refuse for each rival that is shown to be better."""
    if not _is_decisive(result.evaluation):
        return
    for name in result.gains:
        if not (lead := result.lead(name)).is_worse():
            continue
        if OLD in result.gains and result.lead(name, of=OLD).is_worse():
            # A refusal would only keep a model that has the same fault and is older.
            report(f"Gate: {name} beats the old model and the new one. Consider serving that.")
        else:
            yield f"It ranks worse than {name} on {result.title}: NDCG@{TOP} {lead}."


def _doubts(kind: Kind, kept: float, results: Sequence[EvaluationResult]) -> Iterator[str]:
    """Yield a reason to keep the old network, where the new one is not shown to be as good."""
    leads = {
        each.evaluation.judged_on: each.lead(OLD)
        for each in results
        if each.evaluation.kind == kind
    }
    clicks = leads.pop("logged clicks", None)
    has_gained = any(lead.holds_up(0) for lead in leads.values())
    if losses := [lead for lead in leads.values() if lead.is_worse()]:
        yield f"On {KINDS[kind]} it does worse by later events: NDCG@{TOP} {losses[0]}."
    elif kind != "similar" and (
        # Keeping a network for another night costs little, so a large loss needs no proof.
        losses := [lead for lead in leads.values() if lead.mean < -TOLERANCE * lead.rival]
    ):
        yield f"On {KINDS[kind]} it seems to do worse by later events: NDCG@{TOP} {losses[0]}."
    elif clicks and clicks.is_worse(TOLERANCE) and not has_gained:
        yield (
            f"On {KINDS[kind]} it does worse by logged clicks, NDCG@{TOP} {clicks}, and later "
            "events show no gain."
        )
    elif kept < LEAST_OVERLAP and not any(each.holds_up(TOLERANCE) for each in leads.values()):
        yield (
            f"On {KINDS[kind]} only {kept:.0%} of the top ten items stay, and there is too little "
            "evidence that the new ones are as good."
        )


def leaks(
    new: Bundle, evaluations: Sequence[Evaluation], replay: Replay, unproven: Sequence[str]
) -> Iterator[str]:
    """Yield a reason to refuse if today's values of new attributes foretell the evaluations."""
    for evaluation in filter(_is_decisive, evaluations):
        told, untold = (
            _result(evaluation, answers(new, evaluation.cases, each)).gains[MODEL]
            for each in (replay, without(unproven, new, replay))
        )
        lift = difference(told, untold, evaluation.cases)
        if lift.low > 0 and lift.mean > LARGEST_LIFT * lift.rival:
            yield (
                f"Today's values of {', '.join(map(repr, unproven))}, which the old catalog lacks, "
                f"lift NDCG@{TOP} on past events by {lift}. They may have been computed from those."
            )
            return


def without(attributes: Sequence[str], bundle: Bundle, replay: Replay) -> Replay:
    """Return a replay in which no item of the bundle has these attributes."""
    hidden, known = dict.fromkeys(attributes, MISSING), replay.attributes
    then = {key: {**known.get(key, {}), **hidden} for key in bundle.items.ids if hidden}
    return replay._replace(attributes=then or known)


def _record(result: EvaluationResult) -> EvaluationRecord:
    return EvaluationRecord(
        kind=result.evaluation.kind,
        judged_on=result.evaluation.judged_on,
        cases=len(result.evaluation.cases),
        ndcg_at_10={name: float(gains.mean()) for name, gains in result.gains.items()},
        lead=result.lead(OLD)[:3] if OLD in result.gains else None,
    )


def _show(
    results: Sequence[EvaluationResult], overlaps: Mapping[Kind, float], report: Report
) -> None:
    for result in results:
        title = f"Gate: {result.title} ({len(result.evaluation.cases):,} cases). NDCG@{TOP}"
        if result.evaluation.judged_on == "logged clicks":
            title += " weighted by position (it can exceed 1)"
        rows = (
            f"  {name:22}{gains.mean():7.4f}  {'' if name == NEW else result.lead(name)}".rstrip()
            for name, gains in result.gains.items()
        )
        report("\n".join([f"{title}, and the lead with its {CONFIDENCE:.0%} interval", *rows]))
    for kind, kept in overlaps.items():
        report(f"Gate: on {KINDS[kind]}, {kept:.0%} of the old model's top ten items stay.")
