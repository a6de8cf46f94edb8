"""Trains SASRec by the tuned recipe or by the paper's."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextrank.models.taste import taste_vectors
from nextrank.numeric.arrays import Arrays
from nextrank.schema.sequences import Events
from nextrank.training.fit.batches import Windows, next_items
from nextrank.training.fit.job import Job
from nextrank.training.fit.loop import Schedule, Trainer
from nextrank.training.fit.retrieval import CatalogScorer
from nextrank.training.fit.sampling import ItemSampler, binary_loss, log_sum_exp, with_negatives
from nextrank.training.fit.sasrec_network import SASRecNetwork, Shape
from nextrank.training.fit.sparse_adamw import SparseAdamW
from nextrank.training.prepare.split import Stage

LEARNING_RATE = 8e-3
DROPOUT = 0.3
PLENTY = 150_000  # from this many events, half of that dropout learns faster and does no harm
SHARED_NEGATIVES = 384
HEAD_START = 0.12
EVENTS_TO_SEE = 2_400_000  # over all epochs
# Pulls each item's own part towards zero, and so a rare item towards what its text suggests.
ID_DECAY_PER_EPOCH = 0.3
SPARSE_FROM = 100_000  # items; updating them all would then take most of each step


def train_sasrec(job: Job) -> tuple[Arrays, Arrays]:
    """Train SASRec; return its weights before and after it learns the validation events."""
    rng, options, tuned = job.start(), job.options, job.options.recipe == "tuned"
    depth = options.sasrec_depth or (1 if tuned else 2)
    shape = Shape(options.sasrec_width, depth, options.sasrec_history)
    embeddings = job.corpus.text.embeddings[: job.items]
    dropout = DROPOUT if len(job.validation.visible.items) < PLENTY else DROPOUT / 2
    network = SASRecNetwork(embeddings, shape, dropout if tuned else 0.2, tuned)
    if tuned:
        network.ids.data += _head_start(job, shape.width)
    network.to(job.device)
    trainer = _tuned_trainer(job, network) if tuned else _paper_trainer(job, network)
    losses = partial(_softmax_losses if tuned else _binary_losses, job, network, rng)

    checked = job.checked()
    validate = partial(_validation_ndcg, job, checked) if len(checked) else None
    trainer.fit(partial(losses, job.validation.visible), validate)
    validated = network.export()
    trainer.refit(partial(losses, job.validation.whole))
    return validated, network.export()


def _head_start(job: Job, width: int) -> Tensor:
    """Return starting vectors that put items with the same users close, halving the epochs."""
    taste = taste_vectors(job.validation.visible, job.items)
    taste -= taste.mean(axis=0)
    start = taste @ np.linalg.eigh(taste.T @ taste)[1][:, ::-1][:, :width]
    start *= HEAD_START / (start.std() + 1e-6)
    return torch.from_numpy(np.pad(start, ((0, 0), (0, width - start.shape[1]))))


def _batch_tokens(job: Job) -> int:
    """Return the batch size. Small ones learn more per epoch, but a step may update every item."""
    most = np.clip(job.items // 16, 1024, 2048)
    return int(np.clip(len(job.validation.visible.items) // 30, 256, most))


def _tuned_trainer(job: Job, network: SASRecNetwork) -> Trainer[SASRecNetwork]:
    events = len(job.validation.visible.items)
    steps, epochs = max(events / _batch_tokens(job), 30), EVENTS_TO_SEE // max(events, 1)
    others = [parameter for parameter in network.parameters() if parameter is not network.ids]
    groups = [
        {"params": [network.ids], "weight_decay": ID_DECAY_PER_EPOCH / (LEARNING_RATE * steps)},
        {"params": others, "weight_decay": 0.01},
    ]
    optimizer = SparseAdamW(groups, LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    schedule = job.schedule("sasrec", Schedule(min(max(epochs, 6), 12), patience=2, refit_epochs=2))
    return Trainer("sasrec", network, optimizer, schedule, averaging=1 - 0.7 / steps)


def _paper_trainer(job: Job, network: SASRecNetwork) -> Trainer[SASRecNetwork]:
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-5, fused=True)
    schedule = job.schedule("sasrec", Schedule(20, patience=3, refit_epochs=5))
    return Trainer("sasrec", network, optimizer, schedule)


def _softmax_losses(
    job: Job, network: SASRecNetwork, rng: np.random.Generator, events: Events
) -> Iterator[Tensor]:
    """Yield each batch's sampled softmax loss at every position, against shared negatives."""
    windows, tokens = Windows.covering(events, network.shape.history + 1), _batch_tokens(job)
    following, exists = next_items(job.steps(events), rng)
    sampler = ItemSampler(np.bincount(events.items, minlength=job.items) ** 0.5)
    count = min(SHARED_NEGATIVES, 2 * job.items)
    log_expected = job.tensor(np.log(sampler.chances * count + 1e-12, dtype=np.float32))
    for batch in windows.by_length(tokens, rng):
        places, real = windows.padded(batch)
        places, real = places[:, :-1], real[:, 1:] & exists[places[:, :-1]]
        rows = events.items[places].ravel(), following[places].ravel(), sampler.draw(count, rng)
        distinct, back = np.unique(np.concatenate(rows), return_inverse=True)
        vectors = network.item_vectors(job.tensor(distinct), sparse=job.items >= SPARSE_FROM)
        vectors = vectors.index_select(0, job.tensor(back))
        inputs, targets, others = vectors.split([len(part) for part in rows])
        states = network(inputs.view(*places.shape, -1)).flatten(0, 1)
        own = (states * targets).sum(-1) - log_expected[job.tensor(rows[1])]
        rivals = torch.addmm(-log_expected[job.tensor(rows[2])], states, others.T)
        losses = functional.softplus(log_sum_exp(rivals) - own)
        yield (losses * job.tensor(real.ravel())).sum() / tokens


def _binary_losses(
    job: Job, network: SASRecNetwork, rng: np.random.Generator, events: Events
) -> Iterator[Tensor]:
    """Yield binary cross-entropy on batches of about 256 next items, with 64 negatives each."""
    users = np.flatnonzero(events.lengths > 1)
    windows = Windows.before(events, users, events.offsets[users + 1], network.shape.history + 1)
    following, exists = next_items(job.steps(events), rng)
    for batch in windows.by_length(256, rng):
        places, real = windows.padded(batch)
        places, real = places[:, :-1], real[:, 1:] & exists[places[:, :-1]]
        if real.any():
            inputs = functional.embedding(job.tensor(events.items[places]), network.ids)
            states = network(inputs)[job.tensor(real)]
            scored = job.tensor(with_negatives(following[places[real]], job.items, rng))
            logits = functional.embedding(scored, network.ids) @ states[:, :, None]
            yield binary_loss(logits[:, :, 0])


def _validation_ndcg(job: Job, stage: Stage, network: SASRecNetwork) -> float:
    windows = Windows.before(stage.whole, stage.users, stage.starts, network.shape.history)
    items = network.item_vectors()
    users = torch.empty(len(stage), network.shape.width, device=job.device)
    for batch in windows.by_length(4096, np.random.default_rng(0)):
        places, real = windows.padded(batch)
        states = network(items[job.tensor(stage.whole.items[places])])
        users[job.tensor(batch)] = states[np.arange(len(batch)), real.sum(axis=1) - 1]
    return CatalogScorer(stage, users, items, job.mask_seen).ndcg()
