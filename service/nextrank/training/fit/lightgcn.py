"""Trains LightGCN (He et al., 2020) with the paper's settings."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from nextrank.numeric.arrays import Arrays, Ints
from nextrank.schema.sequences import Sequences, distinct
from nextrank.training.fit.export import to_array
from nextrank.training.fit.job import Job
from nextrank.training.fit.loop import Schedule, Trainer
from nextrank.training.fit.retrieval import CatalogScorer

WIDTH = 64
LAYERS = 3
BATCH = 4096
L2 = 1e-4


class Graph:
    """The graph links each distinct user-item pair. Its nodes are the users, then the items."""

    def __init__(self, events: Sequences, items: int, device: torch.device) -> None:
        self.users, self.items = len(events), items
        self.pairs = distinct(events.users * items + events.items)
        ends = self.pairs // items, self.users + self.pairs % items
        rows, columns = np.concatenate(ends), np.concatenate(ends[::-1])
        self.degrees = np.bincount(rows, minlength=self.users + items)
        weights = ((self.degrees[rows] * self.degrees[columns]) ** -0.5).astype(np.float32)
        matrix = sparse.csr_array((weights, (rows, columns)), shape=(len(self.degrees),) * 2)
        with warnings.catch_warnings(action="ignore"):  # torch calls its CSR support a beta
            parts = matrix.indptr, matrix.indices, matrix.data
            self.matrix = torch.sparse_csr_tensor(*parts, matrix.shape, device=device)

    def layer_sum(self, nodes: Tensor, layers: int = LAYERS) -> Tensor:
        total = nodes.clone()
        for _ in range(layers):
            nodes = self.matrix @ nodes
            total += nodes
        return total

    def triples(self, rng: np.random.Generator) -> Ints:
        """Draw a batch of node triples: a user, an item that they have, and one that they lack."""
        users, liked = np.divmod(rng.choice(self.pairs, min(BATCH, len(self.pairs))), self.items)
        others, owned = liked.copy(), np.ones(len(users), np.bool_)
        for _ in range(20):  # bounded, since a user of a tiny catalog may have every item
            others[owned] = rng.integers(self.items, size=owned.sum())
            keys = users * self.items + others
            owned = self.pairs.take(self.pairs.searchsorted(keys), mode="clip") == keys
            if not owned.any():
                break
        return np.stack([users, self.users + liked, self.users + others])


class _Propagate(torch.autograd.Function):
    """Averages the layers. The matrix is symmetric, so backward does the same, storing nothing."""

    @staticmethod
    def forward(context: Any, nodes: Tensor, graph: Graph) -> Tensor:
        context.graph = graph
        return graph.layer_sum(nodes).div_(LAYERS + 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.graph.layer_sum(gradient).div_(LAYERS + 1), None


class LightGCNNetwork(nn.Module):
    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.nodes = nn.Parameter(nn.init.xavier_uniform_(torch.empty(nodes, WIDTH)))

    def forward(self, graph: Graph) -> Tensor:
        final: Tensor = _Propagate.apply(self.nodes, graph)  # type: ignore[no-untyped-call]
        return final

    @torch.no_grad()
    def export(self, graph: Graph) -> Arrays:
        final = to_array(self(graph))
        sent = to_array(graph.layer_sum(self.nodes, LAYERS - 1))[graph.users :] / (LAYERS + 1)
        degrees = np.maximum(graph.degrees[graph.users :, None], 1).astype(np.float32)
        return {
            "users": final[: graph.users],
            "has_events": graph.degrees[: graph.users] > 0,
            "items": final[graph.users :],
            "messages": sent / np.sqrt(degrees),
        }


def train_lightgcn(job: Job) -> Arrays:
    rng, checked = job.start(), job.checked()
    graph = Graph(job.validation.visible, job.items, job.device)
    network = LightGCNNetwork(graph.users + graph.items).to(job.device)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    schedule = job.schedule("lightgcn", Schedule(100, patience=3, max_steps=100, refit_epochs=5))
    trainer = Trainer("lightgcn", network, optimizer, schedule)

    def validate(network: LightGCNNetwork) -> float:
        final = network(graph)
        users = final[job.tensor(checked.users)]
        return CatalogScorer(checked, users, final[graph.users :], job.mask_seen).ndcg()

    trainer.fit(partial(_losses, job, network, graph, rng), validate if len(checked) else None)
    if schedule.refit_epochs:
        graph = Graph(job.validation.whole, job.items, job.device)
        trainer.refit(partial(_losses, job, network, graph, rng))
    return network.export(graph)


def _losses(
    job: Job, network: LightGCNNetwork, graph: Graph, rng: np.random.Generator
) -> Iterator[Tensor]:
    """Yield Bayesian personalised ranking losses endlessly, as an epoch is a number of steps."""
    while True:
        triples = job.tensor(graph.triples(rng))
        users, liked, others = functional.embedding(triples, network(graph))
        penalty = functional.embedding(triples, network.nodes).square().sum() / (2 * len(users))
        yield functional.softplus((users * (others - liked)).sum(1)).mean() + L2 * penalty
