"""Samples negative items, and computes the losses over them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from nextrank.numeric.arrays import Ints

PAPER_NEGATIVES = 64


class ItemSampler:
    def __init__(self, weights: NDArray[np.floating[Any]]) -> None:
        self.chances = weights / weights.sum()
        self._cumulative = self.chances.cumsum()

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        drawn: Ints = self._cumulative.searchsorted(
            rng.random(count) * self._cumulative[-1], "right"
        )
        return drawn


def with_negatives(targets: Ints, items: int, rng: np.random.Generator) -> Ints:
    """Return one row for each target: the target, then uniformly drawn other items."""
    steps = rng.integers(1, max(items, 2), (len(targets), 1 + PAPER_NEGATIVES))
    steps[:, 0] = 0
    return (targets[:, None] + steps) % items


def binary_loss(logits: Tensor) -> Tensor:
    """Return binary cross-entropy, with column 0's positive weighing as much as all negatives."""
    return functional.softplus(-logits[:, 0]).mean() + functional.softplus(logits[:, 1:]).mean()


class _LogSumExp(torch.autograd.Function):
    """Keeps the softmax as the gradient, which halves the passes over a large matrix."""

    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        shares = logits.softmax(1)
        context.save_for_backward(shares)
        return logits.amax(1) - shares.amax(1).log()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        shares: Tensor = context.saved_tensors[0]
        return shares.mul_(gradient[:, None])


def log_sum_exp(logits: Tensor) -> Tensor:
    result: Tensor = _LogSumExp.apply(logits)  # type: ignore[no-untyped-call]
    return result
