"""Finds the bonus that puts new items on a fair footing, where a log has too few to learn from.

Without it a new item counts as an average one, and loses to the popular items in any list.
"""

import numpy as np
import torch

from nextrank.fusion.model import FusionModel
from nextrank.numeric.arrays import Ints
from nextrank.schema.activity import Activity
from nextrank.training.fit.fusion.conditions import NewItems
from nextrank.training.fit.job import Job
from nextrank.training.fit.retrieval import RETRIEVED, ndcg_at_10
from nextrank.training.prepare.split import Stage

LIFTS = np.arange(0, 8, 0.1)
FEWEST_LISTS, MOST_LISTS = 50, 2000


def fair_lift(
    job: Job, model: FusionModel, stage: Stage, likely: list[Ints], activity: Activity
) -> float:
    """Return a bonus for new items that suffices in both SASRec's lists and the most popular."""
    counts = np.bincount(stage.visible.positive.items, minlength=job.items)
    popular = np.argsort(-counts, kind="stable")[:RETRIEVED]
    return max(
        _least_lift(job, model, stage, lists, activity)
        for lists in ([top[:RETRIEVED] for top in likely], [popular] * len(stage))
    )


def _least_lift(
    job: Job, model: FusionModel, stage: Stage, lists: list[Ints], activity: Activity
) -> float:
    """Return the least bonus at which simulated new targets rank as well as by text alone."""
    corpus = job.corpus
    new_items = NewItems(len(corpus.catalog.rows), job.start())
    new, words, meaning = (model.row[n] for n in ("new.flag", "words.all.short", "meaning.short"))
    ranks = []
    for basket, (target, listed) in enumerate(zip(stage.targets, lists, strict=True)):
        if target not in listed:
            continue
        history = stage.whole.items[stage.past(basket)]
        candidates = listed[~np.isin(listed, history)] if job.mask_seen else listed
        if target in candidates:
            moment = corpus.at_basket(stage, basket, candidates)
            lineup = model.lineup(moment, activity, corpus.text.rows)
            features, logits = model.rank(new_items.pose(lineup, including=target))
            lifted = logits + LIFTS[:, None] * features[new]
            scores = np.vstack([features[words] + features[meaning] / 2, lifted])
            own = scores[:, candidates[lineup.places] == target]
            ranks.append((scores > own).sum(axis=1) + ((scores == own).sum(axis=1) + 1) / 2)
        if len(ranks) == MOST_LISTS:
            break
    if len(ranks) < FEWEST_LISTS:
        return 0
    quality = ndcg_at_10(torch.tensor(np.array(ranks))).mean(0).numpy()
    by_text, by_lift = quality[0], quality[1:]
    return float(LIFTS[np.argmax(by_lift >= min(by_text, by_lift.max()))])
