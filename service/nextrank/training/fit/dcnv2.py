"""Trains DCNv2 (Wang et al., 2021) with the paper's settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextrank.numeric.arrays import Arrays, Ints
from nextrank.schema.sequences import Events
from nextrank.training.fit.batches import Windows, shuffled
from nextrank.training.fit.dropout import PooledDropout
from nextrank.training.fit.export import all_linear_arrays, to_array
from nextrank.training.fit.job import Job
from nextrank.training.fit.loop import Schedule, Trainer
from nextrank.training.fit.sampling import binary_loss, with_negatives

WIDTH = 64
HISTORY_ITEMS = 10
CROSS_LAYERS = 3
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
        window = np.array([HISTORY_ITEMS])
        return {"items": to_array(self.items), "history": window, **all_linear_arrays(self)}


@contextmanager
def _fast_products() -> Iterator[None]:
    """Let torch multiply matrices in lower precision, on hardware where that is faster.

    Nearly all of a step goes to those products. Weights and sums keep their 32 bits.
    """
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@_fast_products()
def train_dcnv2(job: Job) -> Arrays:
    rng = job.start()
    network = DCNv2Network(job.items).to(job.device)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-5, fused=True)
    trainer = Trainer(
        "dcnv2", network, optimizer, job.schedule("dcnv2", Schedule(20, patience=3, refit_epochs=5))
    )
    checked = job.checked().select(slice(CHECKED_TARGETS))

    def epoch(events: Events) -> Iterator[Tensor]:
        steps = job.steps(events)
        ends, users = steps.basket_offsets[steps.baskets], events.users
        later = ends > events.offsets[users]
        windows = Windows.before(events, users[later], ends[later], HISTORY_ITEMS)
        return _losses(job, network, rng, events.items, windows, events.items[later])

    def validate(network: DCNv2Network) -> float:
        fixed = np.random.default_rng(0)
        windows = Windows.before(checked.whole, checked.users, checked.starts, HISTORY_ITEMS)
        losses = _losses(job, network, fixed, checked.whole.items, windows, checked.targets)
        return -float(torch.stack(list(losses)).mean())

    trainer.fit(partial(epoch, job.validation.visible), validate if len(checked) else None)
    trainer.refit(partial(epoch, job.validation.whole))
    return network.export()


def _losses(
    job: Job,
    network: DCNv2Network,
    rng: np.random.Generator,
    items: Ints,
    windows: Windows,
    targets: Ints,
) -> Iterator[Tensor]:
    for batch in shuffled(len(targets), BATCH, rng):
        places, real = windows.padded(batch)
        candidates = with_negatives(targets[batch], job.items, rng)
        yield binary_loss(network(*map(job.tensor, (items[places], real, candidates))))
