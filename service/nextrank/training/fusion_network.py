"""Fits the ranker of `models.fusion` to sampled lists."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from nextrank.arrays import Arrays, Ints
from nextrank.fitting.batches import shuffled
from nextrank.fitting.export import to_array
from nextrank.fitting.job import Job
from nextrank.fitting.loop import Schedule, Trainer
from nextrank.models.signals import FEATURES
from nextrank.training.fusion_lists import Lists

HIDDEN = 48
FEWEST_LISTS = 50
# Learning starts from this blend, and a log too small to learn from keeps it.
PRIOR = {"meaning.short": 2, "words.all.short": 3, "together.long": 5, "popularity.all": 0.3}


class FusionNetwork(nn.Module):
    mean: Tensor
    scale: Tensor
    prior: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        spread = sample.std(0, correction=0)
        self.register_buffer("mean", sample.mean(0))
        # A feature that never varies in training must not count when it does in serving.
        self.register_buffer("scale", (spread > 1e-4) / spread.clamp(min=0.02))
        self.register_buffer("prior", torch.tensor([PRIOR.get(name, 0.0) for name in FEATURES]))
        self.hidden = nn.Linear(len(FEATURES), HIDDEN)
        self.output = nn.Parameter(torch.zeros(HIDDEN))
        self.direct = nn.Parameter(torch.zeros(len(FEATURES)))

    def forward(self, features: Tensor) -> Tensor:
        standard = (features - self.mean) * self.scale
        learned: Tensor = self.hidden(standard).relu() @ self.output + standard @ self.direct
        return learned + features @ self.prior

    def export(self) -> Arrays:
        weight = self.hidden.weight * self.scale
        return {
            "hidden.weight": to_array(weight),
            "hidden.bias": to_array(self.hidden.bias - weight @ self.mean),
            "output": to_array(self.output),
            "direct": to_array(self.direct * self.scale + self.prior),
            "average": to_array(self.mean),
        }


def fit_network(job: Job, lists: Lists, rng: np.random.Generator) -> FusionNetwork:
    count = len(lists.features)
    if count < FEWEST_LISTS:
        return FusionNetwork(torch.zeros(1, len(FEATURES)))
    features, log_chances = job.tensor(lists.features), job.tensor(lists.log_chances)
    sample = features[:2000][log_chances[:2000].isfinite()]
    network = FusionNetwork(sample.float()).to(job.device)
    checked, size = min(count // 8, 3000), int(np.clip(count // 60, 8, 128))

    def loss(network: FusionNetwork, chosen: Ints) -> Tensor:
        rows = job.tensor(chosen)
        logits: Tensor = network(features[rows].float()) - log_chances[rows]
        return -logits.log_softmax(1)[:, 0].mean()

    def epoch() -> Iterator[Tensor]:
        return (loss(network, checked + batch) for batch in shuffled(count - checked, size, rng))

    optimizer = torch.optim.AdamW(network.parameters(), 5e-3, weight_decay=0.1, fused=True)
    schedule = job.schedule("fusion", Schedule(epochs=20, patience=3))
    trainer = Trainer("fusion", network, optimizer, schedule, averaging=0.995)
    trainer.fit(epoch, lambda network: -float(loss(network, np.arange(checked))))
    return network
