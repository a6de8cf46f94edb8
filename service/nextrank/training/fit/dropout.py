"""Makes dropout cheap on a CPU, where drawing each mask anew takes much of a step."""

import torch
from torch import Tensor, nn


class PooledDropout(nn.Module):
    """Cuts each mask, at a random place, from one long random mask."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._rate = rate
        self._pool = torch.empty(0)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self._rate):
            return values
        size = values.numel()
        if len(self._pool) < 2 * size:
            draws = torch.rand(max(4 * size, 2**20), device=values.device)
            self._pool = (draws >= self._rate) / (1 - self._rate)
        start = int(torch.randint(len(self._pool) - size, ()))
        return values * self._pool[start : start + size].view_as(values)
