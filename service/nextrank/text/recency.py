"""Weighs a history's items by recency, for the text rankers."""

import numpy as np

from nextrank.numeric.arrays import Floats

RECENT_ITEMS = 10
DECAY = 0.7


def recency_weights(count: int, decay: float = DECAY) -> Floats:
    """Return `count` weights that decay with age and sum to 1, oldest first."""
    weights = decay ** np.arange(count - 1, -1, -1)
    return np.asarray(weights / weights.sum(), np.float32)
