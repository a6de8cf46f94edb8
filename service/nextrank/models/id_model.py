"""Defines the bases of the models that know items by their row in the bundle."""

from abc import ABC, abstractmethod

import numpy as np

from nextrank.numeric.arrays import Arrays, Floats, Ints


class IdModel(ABC):
    def __init__(self, weights: Arrays) -> None:
        self.weights = weights
        self.items: Floats = weights["items"]  # a row for each item with training events

    @abstractmethod
    def score(self, history: Ints, candidates: Ints, user: int | None = None) -> Floats: ...

    def shape(self) -> dict[str, int]:
        return {"items": len(self.items), "width": self.items.shape[1]}

    def linear(self, values: Floats, name: str) -> Floats:
        result: Floats = values @ self.weights[name + ".weight"] + self.weights[name + ".bias"]
        return result


class DotProductModel(IdModel):
    """Scores by the dot product of user and item vectors, so it can search a whole catalog."""

    @abstractmethod
    def user(self, history: Ints) -> Floats: ...

    def vector(self, history: Ints, user: int | None) -> Floats:
        return self.user(history)

    def score(self, history: Ints, candidates: Ints, user: int | None = None) -> Floats:
        scores: Floats = np.vecdot(self.items.take(candidates, axis=0), self.vector(history, user))
        return scores
