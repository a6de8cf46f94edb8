"""Fits the network of `fusion` to lists: afresh, or by adapting one that has learned already."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextrank.numeric.arrays import Ints
from nextrank.training.fit.batches import shuffled
from nextrank.training.fit.fusion.lists import Lists
from nextrank.training.fit.fusion.trainable import FusionNetwork
from nextrank.training.fit.job import Job
from nextrank.training.fit.loop import Schedule, Trainer

DROPOUT, MOST_EPOCHS = 0.15, 12
# The network cannot memorise this many examples, so it needs no dropout and far fewer epochs.
PLENTY = 30_000
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.1
SAMPLED_ROWS = 100_000
# What a network knew before it is adapted weighs as much as this many cases. The weight falls with
# the square of their number: a few come from a few days and users, and many need no help.
PRIOR_CASES = 400
# Clicks say nothing of unshown items. So a case counts only by the share of it that was shown, and
# for the other items the earlier network always keeps this weight.
UNSHOWN_WEIGHT = 0.25
REHEARSAL_WEIGHT = 0.25  # the earlier network's on a rehearsed list, of which nothing was shown


class Learner:
    """Trains networks on one set of lists. With `start`, each begins as it and stays near it.

    It also stays near `start` on the `rehearsed` lists, whose targets are not read.
    """

    def __init__(
        self,
        job: Job,
        names: Sequence[str],
        lists: Lists,
        reads_list: bool = False,
        start: FusionNetwork | None = None,
        label: str = "fusion",
        epochs: int = MOST_EPOCHS,
        rehearsed: Lists | None = None,
    ) -> None:
        self._job, self._names, self._lists = job, names, lists
        self._reads_list, self._start = reads_list, start
        self._label = label
        self._rows = [
            job.tensor(values)
            for values in (lists.features, lists.is_target, lists.log_chances, lists.log_positions)
        ]
        self._examples = len(np.unique(lists.examples))
        has_plenty = self._examples >= PLENTY
        self._dropout: float = 0 if has_plenty else DROPOUT
        self._schedule = job.schedule("fusion", Schedule(5 if has_plenty else epochs, patience=2))
        self._first_logits = None if start is None else self._logits_of(start)
        self._rehearsal: Learner | None = None
        if rehearsed and len(rehearsed.examples):
            self._rehearsal = Learner(job, names, rehearsed, reads_list, start)

    def fit(self, taught: Ints, checked: Ints) -> tuple[FusionNetwork, int]:
        """Learn `taught`, stopping early on `checked`; return the best network and its epochs."""

        def validate(network: FusionNetwork) -> float:
            parts = np.array_split(checked, -(-len(checked) // 256))
            return -sum(float(self.loss(network, part)) * len(part) for part in parts) / len(
                checked
            )

        return self._learn(self._label, taught, self._schedule, validate)

    def refit(self, epochs: int) -> FusionNetwork:
        schedule, everything = replace(self._schedule, epochs=epochs), len(self._lists.examples)
        return self._learn(f"{self._label}, all lists", np.arange(everything), schedule, None)[0]

    def loss(self, network: FusionNetwork, chosen: Ints) -> Tensor:
        """Return the loss of each target against its list's non-targets. Lists weigh the same."""
        merits, rows, owners = self._merits(network, chosen)
        is_target, log_chances, log_positions = (
            values.index_select(0, rows) for values in self._rows[1:]
        )
        logits = merits - log_chances - network.position_cost.abs() * log_positions
        levels = _log_sums(logits.masked_fill(is_target, -torch.inf), owners, len(chosen))
        targets = (is_target & log_chances.isfinite()).nonzero()[:, 0]
        lists = owners[targets]
        losses = functional.softplus(levels[lists] - logits[targets]) / lists.bincount()[lists]
        total = losses.sum()
        if self._first_logits is not None:
            unshown = owners.bincount(log_chances.isinf().float()) / owners.bincount()
            weights = (PRIOR_CASES / self._examples) ** 2 / (1 - unshown) + UNSHOWN_WEIGHT * unshown
            total += weights @ _divergence(self._first_logits[rows], merits, owners, len(chosen))
        return total / len(chosen)

    def drift(self, network: FusionNetwork, count: int, rng: np.random.Generator) -> Tensor:
        """Return how far the network has moved from `start`, on so many random lists."""
        assert self._first_logits is not None
        merits, rows, owners = self._merits(
            network, rng.integers(len(self._lists.examples), size=count)
        )
        return _divergence(self._first_logits[rows], merits, owners, count).mean()

    def _merits(self, network: FusionNetwork, chosen: Ints) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits of these lists' rows, the rows, and each one's place in `chosen`."""
        job, offsets = self._job, self._lists.offsets
        sizes = offsets[chosen + 1] - offsets[chosen]
        rows = job.tensor(
            np.arange(sizes.sum()) + (offsets[chosen + 1] - sizes.cumsum()).repeat(sizes)
        )
        owners = job.tensor(np.arange(len(chosen)).repeat(sizes))
        features, means = self._rows[0].index_select(0, rows), self._lists.means[chosen]
        return network(features.float(), job.tensor(means), owners), rows, owners

    @torch.no_grad()
    def _logits_of(self, start: FusionNetwork) -> Tensor:
        """Return `start`'s logit for every row, or -inf for repeats if it never met one."""
        columns = self._job.tensor([self._names.index(name) for name in start.names])
        parts = self._rows[0].split(SAMPLED_ROWS)
        unused = torch.empty(0)  # the general network does not read a list's means
        logits = torch.cat([start.eval()(x[:, columns].float(), unused, unused) for x in parts])
        if not start.scale[start.names.index("repeat.count")]:
            logits[self._rows[0][:, self._names.index("repeat.count")] > 0] = -torch.inf
        return logits

    def _learn(
        self,
        label: str,
        taught: Ints,
        schedule: Schedule,
        validate: Callable[[FusionNetwork], float] | None,
    ) -> tuple[FusionNetwork, int]:
        job, rng = self._job, self._job.start()
        features = self._rows[0][: self._lists.offsets[taught.max() + 1]]
        sample = features[:: -(-len(features) // SAMPLED_ROWS)].float().cpu()
        network = FusionNetwork(self._names, sample, self._reads_list, self._dropout)
        if self._start:
            network.start_from(self._start)
        network.to(job.device)
        others = [each for each in network.parameters() if each is not network.position_cost]
        groups = [
            {"params": others, "weight_decay": WEIGHT_DECAY},
            {"params": [network.position_cost], "weight_decay": 0, "lr": 5 * LEARNING_RATE},
        ]
        optimizer = torch.optim.AdamW(groups, LEARNING_RATE, fused=True)
        size = int(np.clip(len(taught) // 80, 24, 128))

        def epoch() -> Iterator[Tensor]:
            for at in shuffled(len(taught), size, rng):
                loss = self.loss(network, taught[at])
                if self._rehearsal:
                    loss = loss + REHEARSAL_WEIGHT * self._rehearsal.drift(network, size, rng)
                yield loss

        epochs = Trainer(label, network, optimizer, schedule, averaging=0.995).fit(epoch, validate)
        return network, epochs


def _log_sums(logits: Tensor, owners: Tensor, lists: int) -> Tensor:
    """Return the log of the sum of each list's odds."""
    nothing = logits.new_zeros(lists)
    peaks = nothing.scatter_reduce(0, owners, logits.detach(), "amax", include_self=False)
    return peaks + nothing.index_add(0, owners, (logits - peaks[owners]).exp()).log()


def _divergence(first: Tensor, now: Tensor, owners: Tensor, lists: int) -> Tensor:
    """Return how far each list's softmax has moved, over the rows that had a first logit."""
    judged = first.isfinite()
    first, now, owners = first[judged], now[judged], owners[judged]
    before, after = (each - _log_sums(each, owners, lists)[owners] for each in (first, now))
    return now.new_zeros(lists).index_add(0, owners, before.exp() * (before - after))
