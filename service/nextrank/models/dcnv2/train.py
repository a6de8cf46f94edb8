"""Trains DCNv2 (Wang et al., 2021) with the paper's settings."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextrank.arrays import Arrays, Ints
from nextrank.fitting.batches import Windows, shuffled
from nextrank.fitting.dropout import PooledDropout
from nextrank.fitting.export import all_linear_arrays, to_array
from nextrank.fitting.job import Job
from nextrank.fitting.loop import Schedule, Trainer
from nextrank.fitting.sampling import binary_loss, with_negatives
from nextrank.models.dcnv2.model import CROSS_LAYERS, HISTORY_ITEMS
from nextrank.schema.events import Sequences

WIDTH = 64
BATCH = 256
CHECKED_TARGETS = 2048


class DCNv2Network(nn.Module):
    def __init__(self, items: int) -> None:
        super().__init__()
        self.items = nn.Parameter(0.02 * torch.randn(items, WIDTH))
        self.cross = nn.ModuleList(nn.Linear(2 * WIDTH, 2 * WIDTH) for _ in range(CROSS_LAYERS))
        self.deep = nn.ModuleList([nn.Linear(2 * WIDTH, 256), nn.Linear(256, 128)])
        self.output = nn.Linear(2 * WIDTH + 128, 1)
        self.drop = PooledDropout(0.2)

    def forward(self, histories: Tensor, real: Tensor, candidates: Tensor) -> Tensor:
        total = (functional.embedding(histories, self.items) * real[..., None]).sum(1)
        pooled = total / real.sum(1, keepdim=True)
        items = functional.embedding(candidates, self.items)
        crossed = deep = inputs = torch.cat([pooled[:, None].expand_as(items), items], -1)
        for layer in self.cross:
            crossed = torch.addcmul(crossed, inputs, layer(crossed))
        for layer in self.deep:
            deep = self.drop(functional.relu(layer(deep)))
        logits: Tensor = self.output(torch.cat([crossed, deep], -1))[..., 0]
        return logits

    def export(self) -> Arrays:
        return {"items": to_array(self.items), **all_linear_arrays(self)}


def train_dcnv2(job: Job) -> Arrays:
    rng = job.start()
    network = DCNv2Network(job.items).to(job.device)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-5, fused=True)
    trainer = Trainer("dcnv2", network, optimizer, job.schedule("dcnv2", Schedule(20, patience=3)))
    checked = job.checked().select(slice(CHECKED_TARGETS))

    def epoch(events: Sequences) -> Iterator[Tensor]:
        places = np.flatnonzero(events.positions > 0)
        return _losses(job, network, rng, events, events.users[places], places)

    def validate(network: DCNv2Network) -> float:
        fixed = np.random.default_rng(0)
        losses = _losses(job, network, fixed, checked.whole, checked.users, checked.places)
        return -float(torch.stack(list(losses)).mean())

    trainer.fit(partial(epoch, job.validation.visible), validate if len(checked) else None)
    if job.refits:
        trainer.refit(partial(epoch, job.validation.whole))
    return network.export()


def _losses(
    job: Job,
    network: DCNv2Network,
    rng: np.random.Generator,
    events: Sequences,
    users: Ints,
    places: Ints,
) -> Iterator[Tensor]:
    windows = Windows.before(events, users, places, HISTORY_ITEMS)
    for batch in shuffled(len(places), BATCH, rng):
        histories, real = windows.padded(batch)
        candidates = with_negatives(events.items[places[batch]], job.items, rng)
        yield binary_loss(network(job.tensor(histories), job.tensor(real), job.tensor(candidates)))
