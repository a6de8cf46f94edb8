"""Trains `fusion` on validation moments, which the models beneath it have not yet seen.

The general network learns from lists that are sampled from the events, and so do those for carts
and searches. For each kind of request with enough cases, a copy of one is then adapted to them, so
that no kind disturbs another.
"""

import gc
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextrank.fusion.model import Exported, FusionModel
from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Ints
from nextrank.retrieval.search import NOTHING
from nextrank.schema.cases import Case
from nextrank.schema.sequences import Events
from nextrank.schema.subject import KINDS, WITH_QUERY, Kind
from nextrank.training.fit.fusion import examples, pages
from nextrank.training.fit.fusion.conditions import Conditions, NewItems
from nextrank.training.fit.fusion.inputs import FeatureInputs
from nextrank.training.fit.fusion.learning import MOST_EPOCHS, Learner
from nextrank.training.fit.fusion.lists import Lists, make_lists, most_rows
from nextrank.training.fit.fusion.new_items import FEWEST_LISTS, fair_lift
from nextrank.training.fit.fusion.stages import (
    CHECKED_SHARE,
    EFFORTS,
    MOST_SAMPLED_LISTS,
    in_learning_order,
    page_stages,
    plain_stage,
    unlearned_part,
)
from nextrank.training.fit.fusion.trainable import FusionNetwork, untrained
from nextrank.training.fit.job import Job
from nextrank.training.fit.retrieval import CatalogScorer
from nextrank.training.prepare.replay import Feed, Timeline
from nextrank.training.prepare.split import Stage

MOST_CHECKED = 3000
MOST_REHEARSED = 2000
FEWEST_WITH_REPEATS = 500  # cases with repeats needed to learn a repeat's worth from cases alone


class Networks(NamedTuple):
    trial: FusionNetwork  # has learned nothing from the trial cases, or from their time on
    final: FusionNetwork
    lists: int  # how many lists there were; with fewer than FEWEST_LISTS nothing was learned
    lists_with_repeats: int


@dataclass(frozen=True)
class Trained:
    trial: FusionModel | None  # kept only to be judged, where nothing is held out for `final`
    final: FusionModel
    inputs: FeatureInputs
    sampled_lists: int
    cases: dict[Kind, int]  # how many of each kind could be used
    page_lists: dict[Kind, int]  # how many were sampled for carts and for searches
    unlearned: dict[Kind, Stage]  # the baskets on which `trial` only stopped early


def train_fusion(
    job: Job, validated: SASRecModel, final: SASRecModel, trial_cases: Sequence[Case] = ()
) -> Trained:
    """Train `fusion`. Only the final model learns `trial_cases`, the newest of their kind."""
    stage, inputs = job.validation, FeatureInputs(job, final.history)
    learned = stage.for_learning()
    model = inputs.fitted_to(learned.visible, validated)
    timeline = Timeline.of(job.corpus, stage.whole, stage.target_types, job.impressions)
    searched = timeline.with_choices(job.corpus, stage, job.cases)
    stages: dict[Kind, tuple[Stage, int]] = {
        "recommend": in_learning_order(job, plain_stage(job), trial_cases, MOST_SAMPLED_LISTS)
    }
    general = _learn_from_events(job, model, inputs.poses_new_items, timeline, *stages["recommend"])
    from_events: dict[Kind, Networks] = {}
    for kind, page in page_stages(job, model).items():
        stages[kind] = in_learning_order(job, page, trial_cases, EFFORTS[kind].lists)
        played = searched if kind == "search" else timeline
        from_events[kind] = _learn_page(job, model, general, kind, played, *stages[kind])
    adapted = {kind: each for kind, each in from_events.items() if each.lists >= FEWEST_LISTS}
    by_kind: dict[Kind, Networks] = {}
    for kind in (kind for kind in KINDS if any(case.kind == kind for case in job.cases)):
        is_search = kind in WITH_QUERY
        start = adapted.get("search") if is_search else adapted.get(kind, general)
        played = searched if is_search else timeline
        by_kind[kind] = networks = _adapt(job, model, start, kind, played, trial_cases)
        if networks.lists >= FEWEST_LISTS:
            adapted[kind] = networks

    def assembled(signals: FusionModel, is_final: bool) -> FusionModel:
        def export(networks: Networks, kind: Kind = "recommend") -> Exported:
            exported = (networks.final if is_final else networks.trial).export()
            if kind not in WITH_QUERY and _needs_repeats_priced(job, general, networks):
                exported.weights["repeat_chance"] = np.array([_repeat_chance(learned.whole)], "f")
            return exported

        return signals.with_networks(export(general), {k: export(v, k) for k, v in adapted.items()})

    is_judged = trial_cases or job.options.holdout == "none"
    trial = assembled(model, is_final=False) if is_judged else None
    del model, timeline, searched  # the next tables need their memory
    gc.collect()  # reference cycles would keep it
    # The networks learned on signals without the validation events; they serve with them.
    served = assembled(inputs.fitted_to(learned.whole, final), is_final=True)
    counts = {kind: each.lists for kind, each in by_kind.items()}
    page_lists = {kind: each.lists for kind, each in from_events.items()}
    unlearned = {kind: unlearned_part(each) for kind, (each, _) in stages.items()}
    return Trained(trial, served, inputs, general.lists, counts, page_lists, unlearned)


def _learn_from_events(
    job: Job,
    whole_model: FusionModel,
    poses_new_items: bool,
    timeline: Timeline,
    stage: Stage,
    open_examples: int,
) -> Networks:
    model = _reading(whole_model, "recommend")
    likely = _likely(job, model, stage)
    new_items = NewItems(len(job.corpus.catalog.rows), job.start()) if poses_new_items else None
    drawn = examples.sampled(job, stage, likely, timeline.events, job.start())
    lists = _sampled_lists(job, model, timeline, stage, drawn, new_items)
    refits = stage.cut is not None or open_examples < len(stage)
    networks = learn(job, model, lists, open_examples, refits=refits)
    del lists, drawn  # with a large catalog, these are the peak of training's memory
    if poses_new_items:
        frozen = Feed(job.corpus, timeline).before(stage.cut or -np.inf)
        lift = fair_lift(job, model.with_networks(networks.final.export()), stage, likely, frozen)
        networks.trial.new_item_lift = networks.final.new_item_lift = lift
    return networks


def _learn_page(
    job: Job,
    whole_model: FusionModel,
    general: Networks,
    kind: Kind,
    timeline: Timeline,
    stage: Stage,
    open_examples: int,
) -> Networks:
    """Learn carts on top of the general network. Searches start afresh, from relevance."""
    model, corpus, rng = _reading(whole_model, kind), job.corpus, job.start()
    if kind == "cart":
        posed = pages.carts(stage, corpus, model, rng)
        likely = _likely(job, model, stage)
    else:
        posed, likely = pages.searches(stage, corpus, timeline.counted), [NOTHING] * len(stage)
    drawn = examples.sampled(job, stage, likely, timeline.events, rng, posed)
    lists = _sampled_lists(job, model, timeline, stage, drawn, versions=EFFORTS[kind].versions)
    start, label = general if kind == "cart" else None, f"fusion on {KINDS[kind]}"
    return learn(job, model, lists, open_examples, start, label=label, epochs=EFFORTS[kind].epochs)


def _likely(job: Job, model: FusionModel, stage: Stage) -> list[Ints]:
    scorer = CatalogScorer.of(model.sasrec, stage, job.mask_seen, job.device)
    return scorer.top(examples.LIKELY_ITEMS)


def _sampled_lists(
    job: Job,
    model: FusionModel,
    timeline: Timeline,
    stage: Stage,
    drawn: Iterable[examples.Example],
    new_items: NewItems | None = None,
    versions: int | None = None,
) -> Lists:
    conditions = Conditions(
        model.layout, job.corpus, timeline, stage.times, job.options.seed, are_requests=False
    )
    sizes = np.full(len(stage), examples.LONGEST_SAMPLE)
    return make_lists(job, model, drawn, sizes, conditions, new_items, versions)


def _rehearsed(job: Job, model: FusionModel, timeline: Timeline) -> Lists:
    """Sample lists from the events, for the copy that learns from /recommend's own cases.

    Those cases may all come from one moment of a visit, such as its first page. The copy also
    answers at every other moment, and would forget how.
    """
    stage, _ = in_learning_order(job, plain_stage(job), (), MOST_REHEARSED)
    drawn = examples.sampled(job, stage, _likely(job, model, stage), timeline.events, job.start())
    return _sampled_lists(job, model, timeline, stage, drawn, versions=1)


def _adapt(
    job: Job,
    whole_model: FusionModel,
    general: Networks | None,
    kind: Kind,
    timeline: Timeline,
    trial_cases: Sequence[Case],
) -> Networks:
    layout = whole_model.layout
    # The order of /recommend's candidates is not that of the user's retriever.
    model = _reading(whole_model, kind, layout.reads_order and kind == "rerank", layout.reads_shown)
    job.corpus.text.embed_queries(filter(None, (case.subject.query for case in job.cases)))
    cases, held = _usable_cases(job, model, kind), set(map(id, trial_cases))
    times = np.array([case.time for case in cases], np.float64)
    lists = make_lists(
        job,
        model,
        examples.from_cases(job, cases),
        np.array([len(case.retrieved) for case in cases], np.int64),
        Conditions(model.layout, job.corpus, timeline, times, job.options.seed, are_requests=True),
        None,
    )
    rehearsed = None
    if kind == "recommend" and general and min(general.lists, len(cases)) >= FEWEST_LISTS:
        rehearsed = _rehearsed(job, model, timeline)
    return learn(
        job,
        model,
        lists,
        sum(id(case) not in held for case in cases),
        general,
        label="fusion on cases",
        rehearsed=rehearsed,
    )


def _usable_cases(job: Job, model: FusionModel, kind: Kind) -> Sequence[Case]:
    """Return the kind's cases whose future no table has seen; the newest, if memory is short."""
    cut = job.validation.cut or -np.inf
    cases = [
        case
        for case in job.cases
        if case.kind == kind and (case.time is None or case.time >= cut) and case.chosen()
    ]
    rows_from_end = np.cumsum([len(case.retrieved) for case in reversed(cases)])
    return cases[len(cases) - int(rows_from_end.searchsorted(most_rows(model), "right")) :]


def _reading(
    model: FusionModel, kind: Kind, order: bool = False, shown: bool = False
) -> FusionModel:
    """Return the model with only this kind's subject, and with or without the case-only signals."""
    reads = {
        "reads_order": order,
        "reads_shown": shown,
        "reads_cart": model.layout.reads_cart and kind == "cart",
        "reads_query": kind in WITH_QUERY,
    }
    layout = model.layout.model_copy(update=reads)
    return FusionModel(layout, model.tables, model.sasrec, model.weights)


def learn(
    job: Job,
    model: FusionModel,
    lists: Lists,
    open_examples: int,
    general: Networks | None = None,
    refits: bool = True,
    label: str = "fusion",
    epochs: int = MOST_EPOCHS,
    rehearsed: Lists | None = None,
) -> Networks:
    """Fit a trial network to the first `open_examples`, stopping early on the last of those.

    With `refits`, fit the final one to all lists. That pays where those last ones are the newest.
    """
    names, reads_order = model.signals.names, model.layout.reads_order
    count = len(np.unique(lists.examples))
    has_repeats = lists.means.reshape(-1, len(names))[:, model.row["repeat.count"]] > 0
    with_repeats = len(np.unique(lists.examples[has_repeats]))
    start = general
    if start is None or (start.lists < FEWEST_LISTS and reads_order):
        blend = untrained(names).to(job.device)
        start = Networks(blend, blend, 0, 0)
    numbers = np.unique(lists.examples[lists.examples < open_examples])
    if count < FEWEST_LISTS or len(numbers) < 1 / CHECKED_SHARE:
        return start._replace(lists=min(count, FEWEST_LISTS - 1), lists_with_repeats=with_repeats)

    def learner(network: FusionNetwork) -> Learner:
        first = network if general else None
        return Learner(job, names, lists, reads_order, first, label, epochs, rehearsed)

    first_checked = numbers[-min(int(len(numbers) * CHECKED_SHARE), MOST_CHECKED)]
    checked, stop = lists.examples.searchsorted([first_checked, open_examples])
    trial, best_epochs = learner(start.trial).fit(np.arange(checked), np.arange(checked, stop))
    final = learner(start.final).refit(best_epochs) if refits else trial
    return Networks(trial, final, count, with_repeats)


def _needs_repeats_priced(job: Job, general: Networks, networks: Networks) -> bool:
    """Say whether a network met too few repeated items to have learned how to score one."""
    if networks.lists < FEWEST_LISTS:
        return job.mask_seen
    if general.lists < FEWEST_LISTS:
        return not networks.lists_with_repeats
    return not general.lists_with_repeats and networks.lists_with_repeats < FEWEST_WITH_REPEATS


def _repeat_chance(events: Events) -> float:
    """Return the chance that the next event is one particular item from the history."""
    rate = events.repeat_rate + 1e-3 / len(events.items)
    return rate / max(float(events.positions.mean()), 1)
