"""Runs SASRec's forward pass for one user, compiled. The weights determine its shapes."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.models.id_model import DotProductModel
from nextrank.numeric.arrays import Arrays, Floats, Ints
from nextrank.numeric.compiled import compiled, kernel, read_only
from nextrank.numeric.vectors import dot


class Layers(NamedTuple):
    """Holds the same linear layer of every block, stacked along the first axis."""

    weight: Floats
    bias: Floats


class Weights(NamedTuple):
    """Holds SASRec's weights. A block's norms have their scale and shift in the next layer."""

    items: Floats
    positions: Floats
    input_scale: Floats
    input_shift: Floats
    output_scale: Floats
    output_shift: Floats
    text_weight: Floats
    text_bias: Floats
    attention_bias: Floats  # [blocks, heads, positions, positions]
    qkv: Layers
    mix: Layers
    expand: Layers
    contract: Layers


class SASRecModel(DotProductModel):
    def __init__(self, weights: Arrays) -> None:
        super().__init__(weights)
        depth = sum(name.endswith(".qkv.weight") for name in weights)

        def stacked(name: str) -> Floats:
            return read_only(np.stack([weights[f"{block}.{name}"] for block in range(depth)]))

        names = (*Weights._fields[:6], "from_text.weight", "from_text.bias")
        layers = (Layers(stacked(f"{n}.weight"), stacked(f"{n}.bias")) for n in Weights._fields[9:])
        self.network = Weights._make(
            [*(read_only(weights[name]) for name in names), stacked("bias"), *layers]
        )
        self.history = len(self.network.positions)

    def shape(self) -> dict[str, int]:
        depth, heads = self.network.attention_bias.shape[:2]
        return super().shape() | {"depth": depth, "heads": heads, "history": self.history}

    def user(self, history: Ints) -> Floats:
        if not len(history):
            return np.zeros(self.items.shape[1], np.float32)
        return _user(self.network, self.items.take(history[-self.history :], axis=0))


@kernel
def user_state(weights: Weights, vectors: Floats) -> Floats:
    """Return the user's vector, given the vectors of the history's items, oldest first."""
    length, width = vectors.shape
    hidden = np.empty((length, width), np.float32)
    for at in range(length):
        for d in range(width):
            hidden[at, d] = vectors[at, d] + weights.positions[at, d]
    hidden = _standardised(hidden)
    _rescale(hidden, weights.input_scale, weights.input_shift)
    depth = len(weights.attention_bias)
    for block in range(depth):
        qkv = _linear(_standardised(hidden), weights.qkv, block)
        first = length - 1 if block == depth - 1 else 0  # only the last output is read
        hidden = hidden[first:]
        _add(
            hidden, _linear(_attend(qkv, weights.attention_bias[block], first), weights.mix, block)
        )
        inner = _linear(_standardised(hidden), weights.expand, block)
        for at in range(len(inner)):
            for d in range(inner.shape[1]):
                inner[at, d] = max(inner[at, d], np.float32(0))
        _add(hidden, _linear(inner, weights.contract, block))
    hidden = _standardised(hidden)
    _rescale(hidden, weights.output_scale, weights.output_shift)
    state: Floats = hidden[0]
    return state


_user = compiled(user_state)


@kernel
def _attend(qkv: Floats, bias: Floats, first: int) -> Floats:
    length, width = len(qkv), qkv.shape[1] // 3
    size = width // len(bias)
    mixed = np.empty((length - first, width), np.float32)
    for head in range(len(bias)):
        start = head * size
        queries, keys = _columns(qkv[first:], start, size), _columns(qkv, width + start, size)
        shares = np.dot(queries, keys.T)
        for at in range(len(shares)):
            _softmax_of_first(first + at + 1, shares[at], bias[head, first + at])
        result = np.dot(shares, _columns(qkv, 2 * width + start, size))
        for at in range(len(result)):
            row = mixed[at][start:]
            for d in range(size):
                row[d] = result[at, d]
    return mixed


@kernel
def _columns(values: Floats, start: int, count: int) -> Floats:
    result = np.empty((len(values), count), np.float32)
    for at in range(len(values)):
        row = values[at][start:]
        for d in range(count):
            result[at, d] = row[d]
    return result


@kernel
def _softmax_of_first(count: int, logits: Floats, bias: Floats) -> None:
    """Softmax the first `count` biased logits in place, and zero the rest, which are the future."""
    peak, total = np.float32(-np.inf), np.float32(0)
    for at in range(count):
        logits[at] += bias[at]
        peak = max(peak, logits[at])
    for at in range(count):
        logits[at] = math.exp(logits[at] - peak)
        total += logits[at]
    for at in range(len(logits)):
        logits[at] = logits[at] / total if at < count else 0


@kernel
def _linear(values: Floats, layers: Layers, block: int) -> Floats:
    result: Floats = np.dot(values, layers.weight[block])
    for at in range(len(result)):
        for d in range(result.shape[1]):
            result[at, d] += layers.bias[block, d]
    return result


@kernel
def _standardised(values: Floats) -> Floats:
    length, width = values.shape
    result = np.empty((length, width), np.float32)
    for at in range(length):
        total = np.float32(0)
        for d in range(width):
            total += values[at, d]
        mean = np.float32(total / width)
        for d in range(width):
            result[at, d] = values[at, d] - mean
        scale = np.float32(1 / math.sqrt(dot(result[at], result[at]) / width + 1e-5))
        for d in range(width):
            result[at, d] *= scale
    return result


@kernel
def _rescale(values: Floats, scale: Floats, shift: Floats) -> None:
    for at in range(len(values)):
        for d in range(len(scale)):
            values[at, d] = values[at, d] * scale[d] + shift[d]


@kernel
def _add(values: Floats, more: Floats) -> None:
    for at in range(len(values)):
        for d in range(values.shape[1]):
            values[at, d] += more[at, d]
