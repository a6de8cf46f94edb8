"""Runs DCNv2's forward pass for one user, in numpy."""

import numpy as np

from nextrank.models.id_model import IdModel
from nextrank.numeric.arrays import Floats, Ints


class DCNv2Model(IdModel):
    def score(self, history: Ints, candidates: Ints, user: int | None = None) -> Floats:
        items = self.items[candidates]
        pooled = self.items[history[-self.weights["history"][0] :]].mean(axis=0)
        crossed = deep = inputs = np.hstack([np.broadcast_to(pooled, items.shape), items])
        for layer in self._layers("cross"):
            crossed = inputs * self.linear(crossed, layer) + crossed
        for layer in self._layers("deep"):
            deep = np.maximum(self.linear(deep, layer), 0)
        return self.linear(np.hstack([crossed, deep]), "output")[:, 0]

    def _layers(self, kind: str) -> list[str]:
        count = sum(name.startswith(f"{kind}.") for name in self.weights) // 2
        return [f"{kind}.{layer}" for layer in range(count)]
