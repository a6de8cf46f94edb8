"""Trains SASRec by the tuned recipe or by the paper's."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextrank.arrays import Arrays
from nextrank.fitting.batches import Windows
from nextrank.fitting.job import Job
from nextrank.fitting.loop import Schedule, Trainer
from nextrank.fitting.retrieval import Retriever
from nextrank.fitting.sampling import ItemSampler, binary_loss, log_sum_exp, with_negatives
from nextrank.fitting.split import Stage
from nextrank.models.sasrec.model import MAX_LENGTH, WIDTH
from nextrank.models.sasrec.network import SASRecNetwork
from nextrank.schema.events import Sequences

LEARNING_RATE = 4e-3
DROPOUT = 0.4
SHARED_NEGATIVES = 768
# Pulls each item's own part towards zero, and so a rare item towards what its text suggests.
ID_DECAY_PER_EPOCH = 0.3


def train_sasrec(job: Job) -> tuple[Arrays, Arrays]:
    """The weights from before the validation events were learned, and the final ones."""
    rng, tuned = job.start(), job.options.recipe == "tuned"
    network = SASRecNetwork(job.embeddings[: job.items], DROPOUT if tuned else 0.2, tuned)
    network.to(job.device)
    trainer = _tuned_trainer(job, network) if tuned else _paper_trainer(job, network)
    losses = partial(_softmax_losses if tuned else _binary_losses, job, network, rng)

    checked = job.checked()
    validate = partial(_validation_ndcg, job, checked) if len(checked) else None
    trainer.fit(partial(losses, job.validation.visible), validate)
    validated = network.export()
    if job.refits:
        trainer.refit(partial(losses, job.validation.whole))
    return validated, network.export()


def _batch_tokens(job: Job) -> int:
    return int(np.clip(len(job.validation.visible.items) // 30, 256, 4096))


def _tuned_trainer(job: Job, network: SASRecNetwork) -> Trainer[SASRecNetwork]:
    steps = max(len(job.validation.visible.items) / _batch_tokens(job), 30)
    others = [parameter for parameter in network.parameters() if parameter is not network.ids]
    groups = [
        {"params": [network.ids], "weight_decay": ID_DECAY_PER_EPOCH / (LEARNING_RATE * steps)},
        {"params": others, "weight_decay": 0.01},
    ]
    optimizer = torch.optim.AdamW(groups, LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    schedule = job.schedule("sasrec", Schedule(epochs=25, patience=4))
    return Trainer("sasrec", network, optimizer, schedule, averaging=1 - 0.7 / steps)


def _paper_trainer(job: Job, network: SASRecNetwork) -> Trainer[SASRecNetwork]:
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-5, fused=True)
    return Trainer("sasrec", network, optimizer, job.schedule("sasrec", Schedule(20, patience=3)))


def _softmax_losses(
    job: Job, network: SASRecNetwork, rng: np.random.Generator, events: Sequences
) -> Iterator[Tensor]:
    """A sampled softmax at every position, against negatives that the batch shares."""
    windows, tokens = Windows.covering(events, MAX_LENGTH + 1), _batch_tokens(job)
    sampler = ItemSampler(np.bincount(events.items, minlength=job.items) ** 0.5)
    count = min(SHARED_NEGATIVES, 2 * job.items)
    log_expected = job.tensor(np.log(sampler.chances * count + 1e-12, dtype=np.float32))
    for batch in windows.by_length(tokens, rng):
        rows, real = windows.padded(batch)
        negatives = sampler.draw(count, rng)
        distinct, places = np.unique(np.append(rows, negatives), return_inverse=True)
        vectors = network.item_vectors(job.tensor(distinct)).index_select(0, job.tensor(places))
        sequences, others = vectors.split([rows.size, count])
        sequences = sequences.view(*rows.shape, WIDTH)
        states = network(sequences[:, :-1])
        own = (states * sequences[:, 1:]).sum(-1) - log_expected[job.tensor(rows[:, 1:])]
        rivals = torch.addmm(-log_expected[job.tensor(negatives)], states.flatten(0, 1), others.T)
        losses = functional.softplus(log_sum_exp(rivals).view_as(own) - own)
        yield (losses * job.tensor(real[:, 1:])).sum() / tokens


def _binary_losses(
    job: Job, network: SASRecNetwork, rng: np.random.Generator, events: Sequences
) -> Iterator[Tensor]:
    """About 256 next items a batch; binary cross-entropy on each and its 64 negatives."""
    users = np.flatnonzero(events.lengths > 1)
    windows = Windows.before(events, users, events.offsets[users + 1], MAX_LENGTH + 1)
    for batch in windows.by_length(256, rng):
        rows, real = windows.padded(batch)
        inputs = functional.embedding(job.tensor(rows[:, :-1]), network.ids)
        states = network(inputs)[job.tensor(real[:, 1:])]
        scored = job.tensor(with_negatives(rows[:, 1:][real[:, 1:]], job.items, rng))
        logits = functional.embedding(scored, network.ids) @ states[:, :, None]
        yield binary_loss(logits[:, :, 0])


def _validation_ndcg(job: Job, stage: Stage, network: SASRecNetwork) -> float:
    windows = Windows.before(stage.whole, stage.users, stage.places, MAX_LENGTH)
    items = network.item_vectors()
    users = torch.empty(len(stage), WIDTH, device=job.device)
    for batch in windows.by_length(4096, np.random.default_rng(0)):
        rows, real = windows.padded(batch)
        states = network(items[job.tensor(rows)])
        users[job.tensor(batch)] = states[np.arange(len(batch)), real.sum(axis=1) - 1]
    return Retriever(stage, users, items, job.mask_seen).ndcg()
