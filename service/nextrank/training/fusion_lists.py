"""The candidate lists that `fusion` learns from.

Each is a validation event and a sample of the catalog. Every candidate's chance of being drawn is
taken off its logit, so the ranker learns the chance of an item given the history, and nothing about
how the list was made. That is why it suits any retriever.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from nextrank.arrays import Bools, Floats, Ints
from nextrank.fitting.sampling import ItemSampler
from nextrank.fitting.split import Stage
from nextrank.models.signals import COMPARED_ITEMS, FEATURES
from nextrank.training.fusion_signals import RowSignals

LIKELY_ITEMS = 400
LIKELY_DRAWS, OTHER_DRAWS, REPEAT_DRAWS = 72, 23, 8
NEW_SHARE = 0.08
SHIFTS = 2**16


@dataclass(frozen=True)
class Lists:
    features: NDArray[np.float16]  # [lists, candidates, FEATURES]; the target is first
    log_chances: Floats


class NewItems:
    """Picks a different random part of the catalog to pose as new in each list.

    It shifts a window over fixed flags, so a pick costs the same for any catalog.
    """

    def __init__(self, items: int, rng: np.random.Generator) -> None:
        self._items, self._rng = items, rng
        self._flags = rng.random(items + SHIFTS) < NEW_SHARE

    def pick(self, including: int | None = None) -> Bools:
        if including is None:
            start = self._rng.integers(SHIFTS)
        else:
            start = self._rng.choice(np.flatnonzero(self._flags[including : including + SHIFTS]))
        return self._flags[start : start + self._items]


def sample_lists(
    signals: RowSignals, stage: Stage, likely: list[Ints], rng: np.random.Generator
) -> Lists:
    job = signals.job
    # Over the whole catalog: otherwise the only items without events would be targets.
    sampler = ItemSampler(np.sqrt(signals.counts + 1.0))
    new_items = NewItems(len(job.terms), rng) if job.terms.any() else None
    size = 1 + LIKELY_DRAWS + OTHER_DRAWS + (0 if job.mask_seen else REPEAT_DRAWS)
    features = np.empty((len(stage), size, len(FEATURES)), np.float16)
    log_chances = np.empty((len(stage), size), np.float32)
    count = 0
    examples = zip(stage.histories(), stage.targets, likely, strict=True)
    for history, target, top in tqdm(examples, "fusion lists", len(stage), unit="list"):
        if job.mask_seen and target in history:
            continue
        # By rank, so that the items that compete for the first places are drawn most.
        by_rank = 1 / (np.arange(len(top)) + 40.0)
        pools = [(top, by_rank / by_rank.sum(), LIKELY_DRAWS)]
        if not job.mask_seen:
            recent = history[-COMPARED_ITEMS:]
            pools.append((recent, np.full(len(recent), 1 / len(recent)), REPEAT_DRAWS))
        drawn = [pool[ItemSampler(chances).draw(draws, rng)] for pool, chances, draws in pools]
        candidates = np.concatenate([[target], *drawn, sampler.draw(OTHER_DRAWS, rng)])
        expected = OTHER_DRAWS * sampler.chances[candidates]
        for pool, chances, draws in pools:
            expected += draws * (candidates[:, None] == pool) @ chances
        if job.mask_seen:
            expected[(candidates[:, None] == history).any(axis=1)] = np.inf
        as_new = new_items.pick() if new_items else None
        features[count] = signals.features(history, candidates, as_new).T
        log_chances[count] = np.log(expected)
        count += 1
    return Lists(features[:count], log_chances[:count])
