"""Trains a model, has the gate judge it, and writes what may go live.

The new network learns up to a cut, and is judged beside the old one on what came later. Whichever
of the two then ships gets the tables, counters and items of all the data.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import replace

from nextrank.bundle import Bundle, Manifest
from nextrank.bundle.manifest import Verdict
from nextrank.bundle.writing import BundleWriter
from nextrank.data.cases import read_cases
from nextrank.data.options import Report
from nextrank.errors import GateError
from nextrank.schema.attribute_history import values_at
from nextrank.schema.cases import Case
from nextrank.schema.sequences import EARLIEST_DATE
from nextrank.schema.sources import Sources
from nextrank.training.gate import collapse, losses
from nextrank.training.gate.contender import Replay
from nextrank.training.gate.evaluations import (
    FEWEST_USERS,
    MOST_CASES,
    Evaluation,
    Trial,
    are_enough,
    kinds_asked,
    probes,
    recent_trial,
)
from nextrank.training.gate.verdict import judge, leaks, without
from nextrank.training.options import TrainOptions
from nextrank.training.pipeline import train
from nextrank.training.prepare.dataset import holdout_of
from nextrank.training.write.refresh import refresh


class GatedTraining:
    def __init__(
        self,
        sources: Sources,
        options: TrainOptions,
        bundle: BundleWriter,
        old: Bundle | None,
        report: Report,
        is_own_export: bool = False,
    ) -> None:
        """`is_own_export` means that the sources hold all `old` kept, so no file is missing."""
        self._sources, self._bundle, self._old, self._report = sources, bundle, old, report
        self._options = replace(options, holdout=holdout_of(sources, options))
        self._is_own_export = is_own_export
        self._unproven = losses.unproven_attributes(options, old) if old else []

    def run(self) -> Manifest:
        """Write the bundle that may go live, or raise GateError."""
        sources, options, old, report = self._sources, self._options, self._old, self._report
        self._check_data()
        self._check_new_attributes()
        trial = recent_trial(sources, options, self._network_until())
        new = self._train(trial)
        verdict = self._judge(new, trial)
        if verdict.outcome == "refused":
            raise GateError(self._bundle.destination, verdict)
        if old and verdict.outcome == "kept":
            reasons = "".join(f"\n- {reason}" for reason in verdict.reasons)
            report(f"Gate: kept the old network, with new tables, counters and items.{reasons}")
            manifest = refresh(old, sources, self._bundle, options.device)
            manifest.settings = new.manifest.settings  # the next run retries the new settings
        else:
            report("Gate: passed.")
            manifest = self._ship(new, trial)
        manifest.gate = verdict
        return manifest

    def _check_data(self) -> None:
        if (old := self._old) is None:
            destination = self._bundle.destination
            self._report(f"Gate: {destination} holds no bundle, so only the simple rules compete.")
            return
        if not self._is_own_export:
            self._refuse_for(collapse.signs_of_collapse(self._sources, old, self._report))
        self._refuse_for(collapse.lost_titles(self._sources, old))
        self._refuse_for(losses.lost_attributes(self._sources, self._options, old))
        self._refuse_for(losses.lost_user_attributes(self._sources, self._options, old))

    def _check_new_attributes(self) -> None:
        """Refuse a column that foretells events. One night has too few of them to show that."""
        if self._unproven and (trial := recent_trial(self._sources, self._options, -math.inf)):
            self._report("Gate: there are new attributes, so an extra model tests them for a leak.")
            model = self._train(trial, "probe")
            self._refuse_for(leaks(model, trial.evaluations, self._replay(trial), self._unproven))

    def _network_until(self) -> float:
        """Return the newest time that the old networks have learned from."""
        if self._old is None:
            return -math.inf
        manifest, times = self._old.manifest, self._sources.log.times
        if (until := manifest.network_until or manifest.learned_until) is not None:
            return until
        # An export dates the events of a bundle without times in 1970, before all live ones.
        return EARLIEST_DATE if times is not None and times.min() < EARLIEST_DATE else math.inf

    def _train(self, trial: Trial | None, folder: str = "trial") -> Bundle:
        sources, options, writer = self._sources, self._options, self._bundle.beside(folder)
        if trial:
            cut = collapse.moment(trial.cut)
            self._report(f"Gate: training up to {cut}, to judge the model on what came after.")
            sources, options = trial.sources, replace(options, holdout="none")
        writer.finish(train(sources, options, writer, self._report, self._old))
        return Bundle(writer.folder)

    def _judge(self, new: Bundle, trial: Trial | None) -> Verdict:
        sources, options, old = self._sources, self._options, self._old
        if old:
            self._refuse_for(losses.lost_signals(new.manifest, old.manifest, options))
            if reasons := list(losses.lost_with_cases(new.manifest, old.manifest, options)):
                # Our own export lacks cases only if an earlier release's bundle did not keep them.
                return Verdict(
                    outcome="kept" if self._is_own_export else "refused", reasons=reasons
                )
        replay = without(self._unproven, new, self._replay(trial))
        if trial is None:
            evaluations, cut, known = self._held_out_evaluations(new), None, sources
        else:
            evaluations, cut, known = trial.evaluations, trial.cut, trial.sources
            if old:  # give it the same tables, so that only the networks are compared
                rival = self._bundle.beside("rival")
                rival.finish(refresh(old, known, rival, options.device))
                old = Bundle(rival.folder)
        asked = {kind: probes(known, kind, cut) for kind in kinds_asked(sources)}
        return judge(new, old, evaluations, asked, replay, self._report)

    def _replay(self, trial: Trial | None) -> Replay:
        sources, device = self._sources, self._options.device
        if trial is None:
            return Replay(sources, math.inf, {}, device)
        is_live = self._is_own_export or any(case.is_logged for case in sources.cases)
        then = values_at(sources.attribute_history, trial.cut)
        return Replay(sources, trial.cut if is_live else math.inf, then, device)

    def _held_out_evaluations(self, new: Bundle) -> list[Evaluation]:
        """Return an evaluation on the cases that every contender held out, if there are enough."""
        held_out = _held_out(new)
        shared = _held_out(self._old) if self._old else held_out
        cases = [held_out[key] for key in shared if key in held_out][:MOST_CASES]
        if not are_enough(cases):
            self._report(
                f"Gate: no fair comparison{' with the old bundle' * bool(self._old)} is possible. "
                f"That takes {FEWEST_USERS} users in the newer half of the recent events that no "
                "model has learned from, or as many held-out users."
            )
            return []
        if self._sources.cases:
            return [Evaluation("rerank", "held-out cases", cases)]
        whole = [replace(case, retrieved=[], retriever="nextrank") for case in cases]
        return [Evaluation("recommend", "held-out cases", whole)]

    def _ship(self, new: Bundle, trial: Trial | None) -> Manifest:
        bundle, options = self._bundle, self._options
        if trial is None:
            bundle.folder.rmdir()
            new.path.rename(bundle.folder)
            return new.manifest
        if self._old is None or options.holdout != "none":
            # Train again: a first bundle should learn all events, and a holdout must stay unseen.
            return train(self._sources, options, bundle, self._report, new)
        manifest = refresh(new, self._sources, bundle, options.device)
        manifest.metrics, manifest.pages = new.manifest.metrics, new.manifest.pages
        return manifest

    def _refuse_for(self, reasons: Iterable[str]) -> None:
        if found := list(reasons):
            raise GateError(self._bundle.destination, Verdict(outcome="refused", reasons=found))


def _held_out(bundle: Bundle) -> dict[Hashable, Case]:
    return {
        (
            case.user_id,
            case.anonymous_id,
            case.time,
            len(case.history or ()),
            *sorted(case.targets),
        ): case
        for case in read_cases(bundle.case_files()[:1], lambda message: None)
    }
