"""How the text rankers weigh a history."""

import numpy as np

from nextrank.numeric.arrays import Floats

RECENT_ITEMS = 10
DECAY = 0.7


def recency_weights(count: int, decay: float = DECAY) -> Floats:
    """Oldest first; they sum to 1."""
    weights = decay ** np.arange(count - 1, -1, -1)
    return np.asarray(weights / weights.sum(), np.float32)
