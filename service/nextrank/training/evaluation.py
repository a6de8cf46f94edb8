"""Held-out cases, and each model's quality on them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from nextrank.arrays import Floats, Ints
from nextrank.fitting.retrieval import ndcg_at_10
from nextrank.fitting.split import Stage
from nextrank.training.dataset import Dataset

Scorer = Callable[[Ints, Ints, int], Floats]  # of a history, candidates and a user
LONGEST_HISTORY = 10_000  # the service's default limit


def cases(dataset: Dataset, stage: Stage, retrieved: list[Ints]) -> Iterator[dict[str, Any]]:
    ids = dataset.item_ids
    counts = np.bincount(stage.visible.items, minlength=len(ids))
    rows = zip(stage.users, stage.histories(), stage.targets, retrieved, strict=True)
    for user, history, target, top in rows:
        yield {
            "user_id": dataset.user_ids[user],
            "history": [ids[row] for row in history[-LONGEST_HISTORY:].tolist()],
            "target": ids[target],
            "retrieved": [ids[row] for row in top.tolist()],
            "target_popularity": int(counts[target]),
        }


def rerank_quality(
    scorers: Mapping[str, Scorer], stage: Stage, retrieved: list[Ints]
) -> dict[str, dict[str, float]]:
    """Over all of the stage's users: one whose target was not retrieved counts as a miss."""
    ranks = {name: torch.full((len(stage),), torch.inf) for name in scorers}
    rows = zip(stage.users, stage.histories(), stage.targets, retrieved, strict=True)
    for case, (user, history, target, top) in enumerate(rows):
        for place in np.flatnonzero(top == target):
            for name, score in scorers.items():
                order = np.argsort(-score(history, top, user), kind="stable")
                ranks[name][case] = 1 + int(np.argmax(order == place))
    return {
        name: {
            "ndcg_at_10": float(ndcg_at_10(rank).mean()),
            "hr_at_10": float((rank <= 10).float().mean()),
            "coverage": float(rank.isfinite().float().mean()),
        }
        for name, rank in ranks.items()
    }
