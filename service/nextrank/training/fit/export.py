"""From torch's parameters to the arrays that `models` reads."""

from torch import Tensor, nn

from nextrank.numeric.arrays import Arrays, Floats


def to_array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy().copy()


def linear_arrays(name: str, weight: Tensor, bias: Tensor) -> Arrays:
    """For `IdModel.linear`, which multiplies from the left."""
    return {f"{name}.weight": to_array(weight.T), f"{name}.bias": to_array(bias)}


def all_linear_arrays(network: nn.Module) -> Arrays:
    arrays: Arrays = {}
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Linear):
            arrays |= linear_arrays(name, layer.weight, layer.bias)
    return arrays
