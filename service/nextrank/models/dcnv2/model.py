"""DCNv2's forward pass for one user, in numpy."""

import numpy as np

from nextrank.arrays import Floats, Ints
from nextrank.models.id_model import IdModel

HISTORY_ITEMS = 10
CROSS_LAYERS = 3


class DCNv2Model(IdModel):
    def score(self, history: Ints, candidates: Ints, user: int | None = None) -> Floats:
        items = self.items[candidates]
        pooled = self.items[history[-HISTORY_ITEMS:]].mean(axis=0)
        crossed = deep = inputs = np.hstack([np.broadcast_to(pooled, items.shape), items])
        for layer in range(CROSS_LAYERS):
            crossed = inputs * self.linear(crossed, f"cross.{layer}") + crossed
        for layer in range(2):
            deep = np.maximum(self.linear(deep, f"deep.{layer}"), 0)
        return self.linear(np.hstack([crossed, deep]), "output")[:, 0]
