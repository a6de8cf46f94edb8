"""Converts torch's parameters to the arrays that the served models in `nextrank.models` read."""

from torch import Tensor, nn

from nextrank.numeric.arrays import Arrays, Floats


def to_array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy().copy()


def linear_arrays(name: str, weight: Tensor, bias: Tensor) -> Arrays:
    """Return a layer's arrays, transposed because `IdModel.linear` computes `x @ weight`."""
    return {f"{name}.weight": to_array(weight.T), f"{name}.bias": to_array(bias)}


def all_linear_arrays(network: nn.Module) -> Arrays:
    arrays: Arrays = {}
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Linear):
            arrays |= linear_arrays(name, layer.weight, layer.bias)
    return arrays
