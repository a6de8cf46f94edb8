"""Runs the small network that turns features into log odds, as compiled code."""

from typing import NamedTuple

import numpy as np

from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import compiled, kernel


class Network(NamedTuple):
    """Holds the network's weights, which have the standardising of the inputs folded in."""

    inputs: Ints  # which of the computed features it reads
    low: Floats  # each input is held to the range that training saw
    high: Floats
    hidden_weight: Floats
    hidden_bias: Floats
    list_weight: Floats  # on each input's mean over the list; no rows if it judges items alone
    deep_weight: Floats
    deep_bias: Floats
    direct: Floats  # the output reads the inputs and both layers
    output: Floats
    deep_output: Floats


@kernel
def forward(network: Network, features: Floats) -> Floats:
    count = features.shape[1]
    inputs = np.empty((len(network.inputs), count), np.float32)
    logits, bias = np.zeros(count, np.float32), network.hidden_bias.copy()
    for at in range(len(inputs)):
        values, row, total = features[network.inputs[at]], inputs[at], np.float32(0)
        low, high, direct = network.low[at], network.high[at], network.direct[at]
        for c in range(count):
            row[c] = min(max(values[c], low), high)
            logits[c] += direct * row[c]
            total += row[c]
        for unit in range(len(network.list_weight)):
            bias[unit] += network.list_weight[unit, at] * total / count
    hidden = _layer(network.hidden_weight, bias, inputs, network.output, logits)
    if len(network.deep_weight):
        _layer(network.deep_weight, network.deep_bias.copy(), hidden, network.deep_output, logits)
    return logits


logits_of = compiled(forward)


@kernel
def _layer(weight: Floats, bias: Floats, inputs: Floats, output: Floats, logits: Floats) -> Floats:
    units: Floats = np.dot(weight, inputs)
    for unit in range(len(units)):
        row, shift, scale = units[unit], bias[unit], output[unit]
        for c in range(len(logits)):
            row[c] = max(row[c] + shift, np.float32(0))
            logits[c] += scale * row[c]
    return units
