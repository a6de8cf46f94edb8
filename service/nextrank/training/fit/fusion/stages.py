"""Chooses the validation baskets that each of `fusion`'s networks learns from, and how long."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextrank.fusion.model import FusionModel
from nextrank.schema.cases import Case
from nextrank.schema.subject import Kind
from nextrank.training.fit.fusion import pages
from nextrank.training.fit.fusion.new_items import FEWEST_LISTS
from nextrank.training.fit.job import Job
from nextrank.training.prepare.split import Stage

MOST_SAMPLED_LISTS = 32_000
CHECKED_SHARE = 1 / 8  # the last lists only stop training early


class Effort(NamedTuple):
    """Bounds the work that goes into training one page's network."""

    lists: int
    versions: int  # of each list, under different conditions
    epochs: int


EFFORTS: dict[Kind, Effort] = {"cart": Effort(8000, 2, 8), "search": Effort(8000, 1, 6)}


def plain_stage(job: Job) -> Stage:
    if job.options.user_attributes and job.validation.cut is not None:
        has_attributes = np.array(list(map(bool, job.corpus.attributes_of_users())))
        return job.validation.with_first_baskets(has_attributes)
    return job.validation


def page_stages(job: Job, model: FusionModel) -> dict[Kind, Stage]:
    stages: dict[Kind, Stage] = {"search": pages.search_stage(job.validation, job.corpus)}
    if model.layout.reads_cart:
        stages["cart"] = pages.cart_stage(job.validation)
    return {kind: stage for kind, stage in stages.items() if len(stage) >= FEWEST_LISTS}


def unlearned_part(stage: Stage) -> Stage:
    """Return a little less than the part that stops early, as some baskets give no list."""
    return stage.select(slice(len(stage) - int(0.9 * CHECKED_SHARE * len(stage)), None))


def in_learning_order(
    job: Job, stage: Stage, trial_cases: Sequence[Case], most: int
) -> tuple[Stage, int]:
    """Return the baskets to learn from, and how many leading ones reveal no trial case."""
    stage = stage.sample(most, job.options.seed)
    if stage.cut is not None:
        stage = stage.select(stage.times.argsort(kind="stable"))
        first_trial = min((case.time or np.inf for case in trial_cases), default=np.inf)
        return stage, int(stage.times.searchsorted(first_trial))
    answers = {(case.user_id, target) for case in trial_cases for target in case.targets}
    users, items = job.corpus.user_ids, job.corpus.item_ids
    pairs = zip(stage.users.tolist(), stage.targets.tolist(), strict=True)
    is_trial = np.array([(users[user], items[item]) in answers for user, item in pairs], np.bool_)
    return stage.select(is_trial.argsort(kind="stable")), int((~is_trial).sum())
