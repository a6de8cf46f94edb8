"""Makes the examples that `fusion` learns from: lists sampled from the log, and any cases.

A sampled list is a validation basket and a draw from the catalog. Every candidate's chance of being
drawn is taken off its logit, so the ranker learns the chance of an item given the history, and
nothing about how the list was made. That is why it suits any retriever.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from nextrank.numeric.arrays import Bools, Floats, Ints
from nextrank.retrieval.search import NOTHING
from nextrank.schema.cases import Case
from nextrank.schema.moment import Moment
from nextrank.schema.subject import Kind
from nextrank.training.fit.fusion.pages import Posed, whole_baskets
from nextrank.training.fit.job import Job
from nextrank.training.fit.sampling import ItemSampler
from nextrank.training.prepare.replay import Stream
from nextrank.training.prepare.split import Stage

LIKELY_ITEMS, OWN_ITEMS, LATEST_EVENTS = 400, 300, 500
MOST_TARGETS = 20


class Draws(NamedTuple):
    """Says how many candidates a list draws from each pool."""

    likely: int
    related: int
    own: int
    latest: int
    other: int


DRAWS: dict[Kind, Draws] = {
    "recommend": Draws(64, 0, 32, 20, 20),
    "cart": Draws(16, 48, 32, 20, 20),
    "search": Draws(0, 32, 8, 8, 8),
}
LONGEST_SAMPLE = MOST_TARGETS + max(map(sum, DRAWS.values()))


class Example(NamedTuple):
    """An example is one training list. Its arrays have an entry for each candidate."""

    moment: Moment
    is_target: Bools
    log_chances: Floats  # of being in the list; infinite for one that must not count
    log_positions: Floats  # on the page, where the list was shown in another order


def from_cases(job: Job, cases: Sequence[Case]) -> Iterator[Example]:
    for case in cases:
        moment = job.corpus.at_case(case, job.validation.whole)
        ids, targets = moment.candidates.ids, set(case.targets)
        log_chances, log_positions = np.zeros((2, len(ids)), np.float32)
        if case.shown is not None:
            position = {name: at for at, name in enumerate(case.shown)}
            log_positions[:] = np.log1p([position.get(name, 0) for name in ids])
            # That nobody chose an item which nobody saw says nothing about it.
            log_chances[[name not in position for name in ids]] = np.inf
        # A pinned item was chosen or passed over for its place, and not on its merits.
        log_chances[[name in case.pinned for name in ids]] = np.inf
        is_target = np.array([name in targets for name in ids], np.bool_)
        yield Example(moment, is_target, log_chances, log_positions)


def sampled(
    job: Job,
    stage: Stage,
    likely: Sequence[Ints],
    latest: Stream,
    rng: np.random.Generator,
    posed: Iterable[Posed] | None = None,
) -> Iterator[Example]:
    """Yield a list per basket. `likely` has SASRec's best for each, `latest` all events by time.

    Without `posed`, a list has no subject, and its targets are the whole basket.
    """
    # Draw from the whole catalog, or an item without events would only ever appear as a target.
    counts = np.bincount(stage.visible.positive.items, minlength=len(job.corpus.catalog.rows))
    sampler = ItemSampler(np.sqrt(counts + 1.0))
    # Weigh by rank, so that the items that compete for the first places are drawn most.
    by_rank = cache(lambda size: ItemSampler(1 / (np.arange(size) + 40.0)))
    evenly = cache(lambda size: ItemSampler(np.ones(size)))
    expected = np.zeros(len(counts))
    steeply = cache(lambda size: ItemSampler(1 / (np.arange(size) + 10.0)))
    baskets = zip(
        likely, stage.times, whole_baskets(stage) if posed is None else posed, strict=True
    )
    for basket, (top, time, (subject, targets, related, has_history)) in enumerate(baskets):
        history = stage.whole.items[stage.past(basket)] if has_history else NOTHING
        masks_seen = job.mask_seen and not subject.query
        sizes = DRAWS[subject.kind("nextrank")]
        top = NOTHING if subject.cart and not len(history) else top
        pools = [(top, by_rank, sizes.likely), (related, steeply, sizes.related)]
        if not masks_seen:
            own = history[-OWN_ITEMS:]
            pools.append((own, evenly, sizes.own))
        if stage.cut is not None:
            newest = latest.rows[: latest.times.searchsorted(time)][-LATEST_EVENTS:]
            pools.append((newest, evenly, sizes.latest))

        drawn = [sampler.draw(sizes.other, rng)]
        for pool, weighing, draws in pools:
            if len(pool):
                by_weight = weighing(len(pool))
                drawn.append(pool[by_weight.draw(draws, rng)])
                np.add.at(expected, pool, draws * by_weight.chances)
        chosen = (
            targets if len(targets) <= MOST_TARGETS else rng.permutation(targets)[:MOST_TARGETS]
        )
        rows, times_drawn = np.unique(np.concatenate([chosen, *drawn]), return_counts=True)
        is_target = _among(rows, targets)
        chances = expected[rows] + sizes.other * sampler.chances[rows]
        chances /= np.where(is_target, 1, times_drawn)
        for pool, _, _ in pools:
            expected[pool] = 0
        barred = history if masks_seen else NOTHING
        if subject.cart:
            barred = np.append(barred, np.setdiff1d(stage.all_targets(basket), targets))
        kept = ~_among(rows, np.sort(barred))
        moment = job.corpus.at_basket(stage, basket, rows[kept], subject, has_history)
        log_chances = np.log(chances[kept], dtype=np.float32)
        yield Example(moment, is_target[kept], log_chances, np.zeros_like(log_chances))


def _among(rows: Ints, ascending: Ints) -> Bools:
    if not len(ascending):
        return np.zeros(len(rows), np.bool_)
    found: Bools = ascending.take(ascending.searchsorted(rows), mode="clip") == rows
    return found
