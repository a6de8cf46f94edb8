"""SASRec's forward pass for one user. At this size numpy is several times faster than torch."""

import numpy as np

from nextrank.arrays import Floats, Ints
from nextrank.models.id_model import DotProductModel

MAX_LENGTH = 50
HEADS = 2
BLOCKS = 2
WIDTH = 64
# On arrays this small, a product is cheaper than a reduction.
_MEAN = np.full((WIDTH, 1), 1 / WIDTH, np.float32)
_CENTRE = np.eye(WIDTH, dtype=np.float32) - _MEAN


class SASRecModel(DotProductModel):
    """In these weights, the scale and shift of a block's norms are folded into the next layer."""

    def user(self, history: Ints) -> Floats:
        return self.user_from_vectors(self.items.take(history[-MAX_LENGTH:], axis=0))

    def user_from_vectors(self, vectors: Floats) -> Floats:
        w = self.weights
        hidden = _standardise(vectors + w["positions"][: len(vectors)])
        hidden = hidden * w["input_scale"] + w["input_shift"]
        for block in range(BLOCKS):
            # Nothing reads the last block's earlier positions.
            first = len(hidden) - 1 if block == BLOCKS - 1 else 0
            hidden = hidden[first:] + self._attend(hidden, f"{block}.", first)
            inner = np.maximum(self.linear(_standardise(hidden), f"{block}.expand"), 0)
            hidden += self.linear(inner, f"{block}.contract")
        user: Floats = _standardise(hidden)[0] * w["output_scale"] + w["output_shift"]
        return user

    def _attend(self, hidden: Floats, block: str, first: int) -> Floats:
        length = len(hidden)
        qkv = self.linear(_standardise(hidden), block + "qkv").reshape(length, 3, HEADS, -1)
        query, key, value = qkv.transpose(1, 2, 0, 3)
        logits = query[:, first:] @ key.mT + self.weights[block + "bias"][:, first:length, :length]
        shares = np.exp(logits - logits.max(axis=2, keepdims=True))
        mixed = shares @ value / shares.sum(axis=2, keepdims=True)
        return self.linear(mixed.swapaxes(0, 1).reshape(length - first, -1), block + "mix")


def _standardise(values: Floats) -> Floats:
    centred = values @ _CENTRE
    result: Floats = centred * (np.square(centred) @ _MEAN + 1e-5) ** -0.5
    return result
