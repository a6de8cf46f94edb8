"""Trains `fusion` on validation moments, which the models beneath it have not yet seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nextrank.arrays import Arrays, Ints, Times
from nextrank.fitting.job import Job
from nextrank.fitting.replay import Feed, Timeline
from nextrank.fitting.retrieval import Retriever
from nextrank.models.fusion import examples
from nextrank.models.fusion.conditions import Conditions, NewItems
from nextrank.models.fusion.inputs import Inputs
from nextrank.models.fusion.learning import Learner
from nextrank.models.fusion.lists import Lists, make_lists, most_rows
from nextrank.models.fusion.model import FusionModel
from nextrank.models.fusion.new_items import FEWEST_LISTS, fair_lift
from nextrank.models.sasrec.model import SASRecModel
from nextrank.schema.cases import Case
from nextrank.schema.events import Events

MOST_SAMPLED_LISTS = 32_000
CHECKED_SHARE, MOST_CHECKED = 1 / 8, 3000


@dataclass(frozen=True)
class Trained:
    trial: FusionModel  # it has learned nothing from the trial cases, nor from their time on
    final: FusionModel
    inputs: Inputs
    lists: int
    learned: bool  # false if there were too few


def train_fusion(
    job: Job, validated: SASRecModel, final: SASRecModel, trial_cases: int = 0
) -> Trained:
    """`trial_cases` counts those at the end of `job.cases` that only the final model learns."""
    stage, inputs = job.validation, Inputs(job, final.history)
    model = inputs.fitted_to(stage.visible, validated)
    timeline = Timeline.of(job.corpus, stage.whole, stage.target_types, job.cases)
    if job.cases:
        cases = _usable_cases(job, model)
        times = np.array([case.time for case in cases], np.float64)
        sizes = np.array([len(case.retrieved) for case in cases], np.int64)
        lists = _lists(job, model, examples.from_cases(job, cases), sizes, timeline, times)
        held = set(map(id, job.cases[len(job.cases) - trial_cases :]))
        trial, best = learn(job, model, lists, sum(id(case) not in held for case in cases))
        extras: Arrays = {}
    else:
        stage = stage.sample(MOST_SAMPLED_LISTS, job.options.seed)
        if stage.cut is not None:
            stage = stage.select(stage.times.argsort(kind="stable"))
        likely = Retriever.of(validated, stage, job.mask_seen, job.device).top(
            examples.LIKELY_ITEMS
        )
        drawn = examples.sampled(job, stage, likely, timeline.events, job.start())
        sizes = np.full(len(stage), examples.LONGEST_SAMPLE)
        lists = _lists(job, model, drawn, sizes, timeline, stage.times)
        trial, best = learn(job, model, lists, len(stage), refits=stage.cut is not None)
        frozen = Feed(job.corpus, timeline).before(stage.cut or -np.inf)
        lift = fair_lift(job, best, stage, likely, frozen) if _poses_new_items(model) else 0
        extras = {"new_item_lift": np.array([lift], np.float32)}
    if "repeat.count" not in best.layout.features and (job.mask_seen or best is not model):
        extras["repeat_chance"] = np.array([_repeat_chance(job.validation.whole)], np.float32)
    # The network learned on signals without the validation events; it serves with them.
    served = inputs.fitted_to(job.validation.whole, final)
    served = served.with_network(best.layout.features, best.weights | extras)
    return Trained(trial, served, inputs, len(np.unique(lists.examples)), best is not model)


def _usable_cases(job: Job, model: FusionModel) -> Sequence[Case]:
    """Those that the tables have not seen the future of; the newest, if memory is short."""
    cut = job.validation.cut
    cases = [
        case for case in job.cases if case.targets and (cut is None or (case.time or 0) >= cut)
    ]
    rows_from_end = np.cumsum([len(case.retrieved) for case in reversed(cases)])
    return cases[len(cases) - int(rows_from_end.searchsorted(most_rows(model), "right")) :]


def _poses_new_items(model: FusionModel) -> bool:
    return model.layout.reads_text and not model.layout.ranks_unknown_ids


def _lists(
    job: Job,
    model: FusionModel,
    drawn: Iterable[examples.Example],
    sizes: Ints,
    timeline: Timeline,
    times: Times,
) -> Lists:
    corpus = job.corpus
    conditions = Conditions(model.layout, corpus, timeline, times, job.options.seed)
    new_items = NewItems(len(corpus.catalog.rows), job.start()) if _poses_new_items(model) else None
    return make_lists(model, drawn, sizes, conditions, corpus.text.rows, new_items)


def learn(
    job: Job, model: FusionModel, lists: Lists, open_examples: int, refits: bool = True
) -> tuple[FusionModel, FusionModel]:
    """From the first `open_examples`, stopping on the last of them; and then from all,
    which is worth its time where those last ones are the newest."""
    numbers = np.unique(lists.examples[lists.examples < open_examples])
    if len(numbers) < FEWEST_LISTS:
        return model, model
    first_checked = numbers[-min(int(len(numbers) * CHECKED_SHARE), MOST_CHECKED)]
    checked, stop = lists.examples.searchsorted([first_checked, open_examples])
    learner = Learner(job, model.signals.names, lists)
    network, epochs = learner.fit(np.arange(checked), np.arange(checked, stop))
    trial = model.with_network(*network.export())
    return trial, model.with_network(*learner.refit(epochs).export()) if refits else trial


def _repeat_chance(events: Events) -> float:
    """That the next event is one particular item from the history."""
    rate = events.repeat_rate + 1e-3 / len(events.items)
    return rate / max(float(events.positions.mean()), 1)
