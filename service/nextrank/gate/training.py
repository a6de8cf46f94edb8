"""Trains as usual, unless the gate refuses."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from nextrank.bundle import Bundle, Manifest
from nextrank.bundle.manifest import MANIFEST
from nextrank.bundle.writing import BundleWriter
from nextrank.data.cases import read_cases
from nextrank.data.options import Report
from nextrank.fitting.options import TrainOptions
from nextrank.gate.collapse import moment, signs_of_collapse
from nextrank.gate.errors import GateError
from nextrank.gate.exam import (
    FEWEST_USERS,
    MOST_CASES,
    Exam,
    are_enough,
    recent_exam,
    with_drawn_lists,
)
from nextrank.gate.verdict import reasons_to_refuse
from nextrank.schema.cases import Case
from nextrank.schema.sources import Sources
from nextrank.training.pipeline import train


def train_gated(
    sources: Sources, options: TrainOptions, bundle: BundleWriter, report: Report
) -> Manifest:
    old = Bundle(bundle.destination) if (bundle.destination / MANIFEST).is_file() else None

    def refuse_for(reasons: list[str]) -> None:
        if reasons:
            raise GateError(bundle.destination, reasons)

    def judge(new: Bundle, rival: Bundle | None, cases: Sequence[Case]) -> None:
        if not sources.cases:
            cases = with_drawn_lists(cases, sources.log.item_ids, new.manifest.repeats == "mask")
        refuse_for(
            reasons_to_refuse(new, rival, cases, bool(sources.cases), options.device, report)
        )
        report("Gate: passed.")

    if old:
        refuse_for(signs_of_collapse(sources, old, report))
    else:
        report(f"Gate: {bundle.destination} holds no bundle yet, so only the simple rules compete.")

    learned_until = old.manifest.learned_until if old else -math.inf
    if learned_until is not None and (exam := recent_exam(sources, options, learned_until)):
        report(
            f"Gate: training a trial model up to {moment(exam.cut)}, to judge it on the "
            f"{len(exam.cases):,} cases that came after."
        )
        judge(_trial(exam, options, bundle), old, exam.cases)
        return train(sources, options, bundle, report)

    manifest = train(sources, options, bundle, report)
    bundle.finish(manifest)
    new = Bundle(bundle.folder)
    held_out = _held_out(new)
    shared = [held_out[key] for key in _held_out(old) if key in held_out] if old else []
    if are_enough(shared):
        report(f"Gate: judging on {len(shared[:MOST_CASES]):,} cases that both models held out.")
        judge(new, old, shared[:MOST_CASES])
        return manifest
    report(
        f"Gate: no fair comparison{' with the old bundle' if old else ''} is possible. It takes "
        f"{FEWEST_USERS} users with {'cases' if sources.cases else 'events'} that no contender has "
        "learned from: later than the old bundle's, or held out."
    )
    if are_enough(cases := list(held_out.values())[:MOST_CASES]):
        report(f"Gate: judging against the simple rules alone, on {len(cases):,} held-out cases.")
        judge(new, None, cases)
    else:
        report("Gate: passed, without a check of the model's quality.")
    return manifest


def _trial(exam: Exam, options: TrainOptions, bundle: BundleWriter) -> Bundle:
    """The real bundle may learn from everything, which would leave nothing to judge it on."""
    trial = BundleWriter(bundle.folder.with_name("trial"), bundle.destination)
    trial.folder.mkdir()
    trial.finish(train(exam.sources, replace(options, holdout="none"), trial, _quiet))
    return Bundle(trial.folder)


def _quiet(message: str) -> None:
    pass


def _held_out(bundle: Bundle) -> dict[Hashable, Case]:
    files = [path for name in bundle.manifest.cases if (path := bundle.path / name).is_file()]
    return {
        (case.user_id, case.time, len(case.history or ()), *sorted(case.targets)): case
        for case in (read_cases(files[:1], _quiet) if files else ())
    }
