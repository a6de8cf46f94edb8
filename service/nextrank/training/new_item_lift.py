"""Finds the bonus that puts new items on a fair footing.

Without it a new item counts as an average one, and loses to the popular items in any list.
"""

import numpy as np
import torch

from nextrank.arrays import Ints
from nextrank.fitting.retrieval import RETRIEVED, ndcg_at_10
from nextrank.fitting.split import Stage
from nextrank.models.fusion.model import FusionRanker
from nextrank.models.signals import FEATURES
from nextrank.training.fusion_lists import NewItems
from nextrank.training.fusion_network import FEWEST_LISTS
from nextrank.training.fusion_signals import RowSignals

LIFTS = np.arange(0, 8, 0.1)
MOST_LISTS = 2000


def fair_lift(
    ranker: FusionRanker,
    signals: RowSignals,
    stage: Stage,
    likely: list[Ints],
    rng: np.random.Generator,
) -> float:
    """One that suffices for both a personal retriever's lists and the most popular items."""
    popular = np.argsort(-signals.counts, kind="stable")[: min(RETRIEVED, signals.job.items)]
    return max(
        _least_lift(ranker, signals, stage, lists, rng)
        for lists in ([top[:RETRIEVED] for top in likely], [popular] * len(stage))
    )


def _least_lift(
    ranker: FusionRanker,
    signals: RowSignals,
    stage: Stage,
    lists: list[Ints],
    rng: np.random.Generator,
) -> float:
    """At which targets that pose as new rank as well as text alone would rank them."""
    new_items = NewItems(len(signals.counts), rng)
    new, words, meaning = map(FEATURES.index, ("new.flag", "words.all.short", "meaning.short"))
    ranks = []
    for history, target, listed in zip(stage.histories(), stage.targets, lists, strict=True):
        if target not in listed:
            continue
        candidates = listed[~np.isin(listed, history)] if signals.job.mask_seen else listed
        if target in candidates:
            features = signals.features(history, candidates, new_items.pick(including=target))
            lifted = ranker.logits(features) + LIFTS[:, None] * features[new]
            scores = np.vstack([features[words] + features[meaning] / 2, lifted])
            own = scores[:, candidates == target]
            ranks.append((scores > own).sum(axis=1) + ((scores == own).sum(axis=1) + 1) / 2)
        if len(ranks) == MOST_LISTS:
            break
    if len(ranks) < FEWEST_LISTS:
        return 0
    quality = ndcg_at_10(torch.tensor(np.array(ranks))).mean(0).numpy()
    by_text, by_lift = quality[0], quality[1:]
    return float(LIFTS[np.argmax(by_lift >= min(by_text, by_lift.max()))])
