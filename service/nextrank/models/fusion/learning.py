"""Fits the weights of `network` to lists, in torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextrank.arrays import Arrays, Ints
from nextrank.fitting.batches import shuffled
from nextrank.fitting.dropout import PooledDropout
from nextrank.fitting.export import to_array
from nextrank.fitting.job import Job
from nextrank.fitting.loop import Schedule, Trainer
from nextrank.models.fusion.lists import Lists

HIDDEN, DEEP = 64, 32
DROPOUT = 0.15
# It cannot learn this many examples by heart, so it needs no dropout, and then far fewer epochs.
PLENTY = 30_000
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.1
SAMPLED_ROWS = 100_000
# Learning starts from this blend, and a log too small to learn from keeps it.
PRIOR = {
    "meaning.short": 2,
    "words.all.short": 3,
    "together.long": 5,
    "popularity.all": 0.3,
    "new.flag": 0,
    "retriever.log": -0.3,
}


class FusionNetwork(nn.Module):
    mean: Tensor
    scale: Tensor
    prior: Tensor

    def __init__(
        self, names: Sequence[str], sample: Tensor, reads_list: bool, dropout: float = 0
    ) -> None:
        super().__init__()
        self._names, self._reads_list = list(names), reads_list
        self._range = to_array(sample.amin(0)), to_array(sample.amax(0))
        spread = sample.std(0, correction=0)
        self.register_buffer("mean", sample.mean(0))
        # A feature that never varies in training must not count when it does in serving.
        self.register_buffer("scale", (spread > 1e-4) / spread.clamp(min=0.02))
        self.register_buffer("prior", torch.tensor([float(PRIOR.get(name, 0)) for name in names]))
        self.hidden = nn.Linear(len(names), HIDDEN)
        # On each feature's distance from its mean over the list.
        self.relative = nn.Parameter(torch.zeros(HIDDEN, len(names)))
        self.deep = nn.Linear(HIDDEN, DEEP)
        self.direct = nn.Parameter(torch.zeros(len(names)))
        self.output = nn.Parameter(torch.zeros(HIDDEN))
        self.deep_output = nn.Parameter(torch.zeros(DEEP))
        # The log odds that an item loses, times the log of its position on the page.
        self.position_cost = nn.Parameter(torch.tensor(0.5))
        self.drop = PooledDropout(dropout)

    def forward(self, features: Tensor, means: Tensor, owners: Tensor) -> Tensor:
        """`owners` says which row of `means` belongs to each row of `features`."""
        standard, weight = (features - self.mean).mul_(self.scale), self.hidden.weight
        if self._reads_list:
            shifts = self.hidden.bias - ((means - self.mean) * self.scale) @ self.relative.T
            hidden = torch.addmm(
                shifts.index_select(0, owners), standard, (weight + self.relative).T
            )
        else:
            hidden = self.hidden(standard)
        hidden = self.drop(hidden.relu_())
        learned = hidden @ self.output + self.deep(hidden).relu_() @ self.deep_output
        logits: Tensor = learned + standard @ self.direct + features @ self.prior
        return logits

    def export(self) -> tuple[list[str], Arrays]:
        """The features that it reads, and its weights."""
        relative = self.relative * self.scale * self._reads_list
        weight = self.hidden.weight * self.scale
        has_prior = np.array([name in PRIOR for name in self._names])
        kept = has_prior | (to_array(self.scale) > 0)
        by_feature = {
            "low": np.where(has_prior, -np.inf, self._range[0]),
            "high": np.where(has_prior, np.inf, self._range[1]),
            "hidden.weight": to_array(weight + relative),
            "list.weight": to_array(-relative)[: HIDDEN * self._reads_list],
            "direct": to_array(self.direct * self.scale + self.prior),
            "average": to_array(self.mean),
        }
        weights = {name: values.compress(kept, axis=-1) for name, values in by_feature.items()}
        return [name for name, keep in zip(self._names, kept, strict=True) if keep], weights | {
            "hidden.bias": to_array(self.hidden.bias - weight @ self.mean),
            "deep.weight": to_array(self.deep.weight),
            "deep.bias": to_array(self.deep.bias),
            "output": to_array(self.output),
            "deep.output": to_array(self.deep_output),
            "new_item_lift": np.zeros(1, np.float32),
        }


def untrained(names: Sequence[str]) -> FusionNetwork:
    return FusionNetwork(names, torch.zeros(1, len(names)), reads_list=False)


class Learner:
    def __init__(self, job: Job, names: Sequence[str], lists: Lists) -> None:
        self._job, self._names, self._lists = job, names, lists
        self._rows = [
            job.tensor(values)
            for values in (lists.features, lists.is_target, lists.log_chances, lists.log_positions)
        ]
        has_plenty = len(np.unique(lists.examples)) >= PLENTY
        self._dropout: float = 0 if has_plenty else DROPOUT
        self._schedule = job.schedule("fusion", Schedule(5 if has_plenty else 12, patience=2))

    def fit(self, taught: Ints, checked: Ints) -> tuple[FusionNetwork, int]:
        """Stops on the `checked` lists. Returns the best network and its epochs."""

        def validate(network: FusionNetwork) -> float:
            parts = np.array_split(checked, -(-len(checked) // 256))
            return -sum(float(self.loss(network, part)) * len(part) for part in parts) / len(
                checked
            )

        return self._learn("fusion", taught, self._schedule, validate)

    def refit(self, epochs: int) -> FusionNetwork:
        schedule, everything = replace(self._schedule, epochs=epochs), len(self._lists.examples)
        return self._learn("fusion on all lists", np.arange(everything), schedule, None)[0]

    def loss(self, network: FusionNetwork, chosen: Ints) -> Tensor:
        """Each target against its list's other candidates, with all lists weighing the same."""
        job, offsets = self._job, self._lists.offsets
        sizes = offsets[chosen + 1] - offsets[chosen]
        rows = job.tensor(
            np.arange(sizes.sum()) + (offsets[chosen + 1] - sizes.cumsum()).repeat(sizes)
        )
        owners = job.tensor(np.arange(len(chosen)).repeat(sizes))
        features, is_target, log_chances, log_positions = (
            values.index_select(0, rows) for values in self._rows
        )
        logits = network(features.float(), job.tensor(self._lists.means[chosen]), owners)
        logits = logits - log_chances - network.position_cost.abs() * log_positions
        rivals, nothing = logits.masked_fill(is_target, -torch.inf), logits.new_zeros(len(chosen))
        peaks = nothing.scatter_reduce(0, owners, rivals.detach(), "amax", include_self=False)
        levels = peaks + nothing.index_add(0, owners, (rivals - peaks[owners]).exp()).log()
        targets = (is_target & log_chances.isfinite()).nonzero()[:, 0]
        lists = owners[targets]
        losses = functional.softplus(levels[lists] - logits[targets]) / lists.bincount()[lists]
        return losses.sum() / len(chosen)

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
        network = FusionNetwork(self._names, sample, bool(job.cases), self._dropout).to(job.device)
        others = [each for each in network.parameters() if each is not network.position_cost]
        groups = [
            {"params": others, "weight_decay": WEIGHT_DECAY},
            {"params": [network.position_cost], "weight_decay": 0, "lr": 5 * LEARNING_RATE},
        ]
        optimizer = torch.optim.AdamW(groups, LEARNING_RATE, fused=True)
        size = int(np.clip(len(taught) // 80, 24, 128))

        def epoch() -> Iterator[Tensor]:
            return (self.loss(network, taught[at]) for at in shuffled(len(taught), size, rng))

        epochs = Trainer(label, network, optimizer, schedule, averaging=0.995).fit(epoch, validate)
        return network, epochs
