"""Trains `fusion` on validation events, which the models beneath it have not yet seen."""

import numpy as np

from nextrank.arrays import Arrays
from nextrank.fitting.job import Job
from nextrank.fitting.retrieval import Retriever
from nextrank.models.fusion.model import FusionRanker
from nextrank.models.sasrec.model import SASRecModel
from nextrank.schema.events import Sequences
from nextrank.training.dataset import repeat_rate
from nextrank.training.fusion_lists import LIKELY_ITEMS, sample_lists
from nextrank.training.fusion_network import fit_network
from nextrank.training.fusion_signals import RowSignals
from nextrank.training.new_item_lift import fair_lift

MOST_LISTS = 40_000


def train_fusion(job: Job, sasrec: SASRecModel) -> Arrays:
    rng = job.start()
    signals = RowSignals(job, job.validation.visible, sasrec)
    stage = job.validation.sample(MOST_LISTS, job.options.seed)
    likely = Retriever.of(sasrec, stage, job.mask_seen, job.device).top(LIKELY_ITEMS)
    weights = fit_network(job, sample_lists(signals, stage, likely, rng), rng).export()
    if job.mask_seen:
        weights["repeat_chance"] = np.array([_repeat_chance(job.validation.whole)], np.float32)
    ranker = FusionRanker(weights, new_item_lift=0)
    lift = fair_lift(ranker, signals, stage, likely, rng) if job.terms.any() else 0
    return weights | {"new_item_lift": np.array([lift], np.float32)}


def _repeat_chance(events: Sequences) -> float:
    """That the next event is one particular item from the history."""
    rate = repeat_rate(events) + 1e-3 / len(events.items)
    return rate / max(float(events.positions.mean()), 1)
