"""Scores each item by its number of training events."""

import numpy as np

from nextrank.models.id_model import DotProductModel
from nextrank.numeric.arrays import Floats, Ints


class PopularityModel(DotProductModel):
    def user(self, history: Ints) -> Floats:
        return np.ones(1, np.float32)
