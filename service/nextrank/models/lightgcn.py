"""Computes LightGCN's scores from the embeddings that training has already propagated."""

import numpy as np

from nextrank.models.id_model import DotProductModel
from nextrank.numeric.arrays import Floats, Ints


class LightGCNModel(DotProductModel):
    def user(self, history: Ints) -> Floats:
        """Return the vector that the graph would pass to a new user with these items."""
        distinct = np.unique(history)
        vector: Floats = self.weights["messages"][distinct].sum(axis=0) / len(distinct) ** 0.5
        return vector

    def vector(self, history: Ints, user: int | None) -> Floats:
        return self.user(history) if user is None else self.weights["users"][user]
