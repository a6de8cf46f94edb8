"""Defines the network of `fusion` in torch. `nextrank.fusion.network` serves it compiled."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor, nn

from nextrank.features.groups.query import relevance_prior
from nextrank.fusion.model import Exported
from nextrank.training.fit.dropout import PooledDropout
from nextrank.training.fit.export import to_array

HIDDEN, DEEP = 64, 32
# A feature is divided by its spread, or by this. An attribute such as stock may hardly vary in an
# export and change widely once live, and would then drown every other signal.
LEAST_SPREAD, LEAST_ATTRIBUTE_SPREAD = 0.02, 0.25
# Learning starts from this blend, and a log too small to learn from keeps it.
PRIOR = {
    "meaning.short": 2,
    "words.all.short": 3,
    "together.long": 5,
    "popularity.all": 0.3,
    "retriever.log": -0.3,
    "audience.lift": 1,
    "audience.newcomer": 0.7,  # with `popularity.all`, a newcomer gets their audience's shares
    "return_rate.kept": 1,  # training's counters have no returns, so this is never changed
    **relevance_prior(0.55),
}


class FusionNetwork(nn.Module):
    mean: Tensor
    scale: Tensor
    prior: Tensor

    def __init__(
        self, names: Sequence[str], sample: Tensor, reads_list: bool, dropout: float = 0
    ) -> None:
        super().__init__()
        self.names, self._reads_list = list(names), reads_list
        self.new_item_lift = 0.0
        self._new_flag = self.names.index("new.flag")
        self._range = to_array(sample.amin(0)), to_array(sample.amax(0))
        spread = sample.std(0, correction=0)
        is_attribute = torch.tensor([name.startswith("attribute:") for name in names])
        least = torch.where(is_attribute, LEAST_ATTRIBUTE_SPREAD, LEAST_SPREAD)
        self.register_buffer("mean", sample.mean(0))
        # A feature that never varies in training must not count when it does in serving.
        self.register_buffer("scale", (spread > 1e-4) / spread.clamp(min=least))
        self.register_buffer("prior", torch.tensor([float(PRIOR.get(name, 0)) for name in names]))
        self.hidden = nn.Linear(len(names), HIDDEN)
        # These weights apply to each feature's distance from its mean over the list.
        self.relative = nn.Parameter(torch.zeros(HIDDEN, len(names)))
        self.deep = nn.Linear(HIDDEN, DEEP)
        self.direct = nn.Parameter(torch.zeros(len(names)))
        self.output = nn.Parameter(torch.zeros(HIDDEN))
        self.deep_output = nn.Parameter(torch.zeros(DEEP))
        # An item's log odds fall by this cost times the log of its position on the page.
        self.position_cost = nn.Parameter(torch.tensor(0.5))
        self.drop = PooledDropout(dropout)

    def forward(self, features: Tensor, means: Tensor, owners: Tensor) -> Tensor:
        """Return a logit for each row of `features`. `owners` gives each its row of `means`."""
        standard, weight = (features - self.mean).mul_(self.scale), self.hidden.weight
        if self._reads_list:
            shifts = self.hidden.bias - ((means - self.mean) * self.scale) @ self.relative.T
            hidden = torch.addmm(
                shifts.index_select(0, owners), standard, (weight + self.relative).T
            )
        else:
            hidden = self.hidden(standard)
        hidden = self.drop(hidden.relu_())
        learned = hidden @ self.output + self.deep(hidden).relu_() @ self.deep_output
        logits: Tensor = learned + standard @ self.direct + features @ self.prior
        return logits + self.new_item_lift * features[:, self._new_flag]

    @torch.no_grad()
    def start_from(self, other: "FusionNetwork") -> None:
        """Become the same function as `other`, with no weight on features that it never met."""
        places = [self.names.index(name) for name in other.names]
        met = other.scale.cpu() > 0
        learned = torch.tensor(places)[met]
        # A fixed blend has no weights to lend, and layers of zeros could learn nothing.
        for name, parameter in self.named_parameters() if met.any() else ():
            source = other.get_parameter(name).cpu()
            if name in ("hidden.weight", "relative", "direct"):
                parameter.zero_()[..., learned] = source[..., met]
            else:
                parameter.copy_(source)
        self.mean[learned], self.scale[learned] = other.mean.cpu()[met], other.scale.cpu()[met]
        self.prior.zero_()[places] = other.prior.cpu()
        low, high = self._range
        low[places] = np.minimum(low[places], other._range[0])
        high[places] = np.maximum(high[places], other._range[1])
        self.new_item_lift = other.new_item_lift

    def export(self) -> Exported:
        relative = self.relative * self.scale * self._reads_list
        weight = self.hidden.weight * self.scale
        has_prior = (to_array(self.prior) != 0) | (np.array(self.names) == "new.flag")
        kept = has_prior | (to_array(self.scale) > 0)
        by_feature = {
            "low": np.where(has_prior, -np.inf, self._range[0]),
            "high": np.where(has_prior, np.inf, self._range[1]),
            "hidden.weight": to_array(weight + relative),
            "list.weight": to_array(-relative)[: HIDDEN * self._reads_list],
            "direct": to_array(self.direct * self.scale + self.prior),
            "average": to_array(self.mean),
        }
        weights = {name: values.compress(kept, axis=-1) for name, values in by_feature.items()}
        weights |= {
            "hidden.bias": to_array(self.hidden.bias - weight @ self.mean),
            "deep.weight": to_array(self.deep.weight),
            "deep.bias": to_array(self.deep.bias),
            "output": to_array(self.output),
            "deep.output": to_array(self.deep_output),
            "new_item_lift": np.array([self.new_item_lift], np.float32),
        }
        return Exported(list(compress(self.names, kept)), weights)


def untrained(names: Sequence[str]) -> FusionNetwork:
    return FusionNetwork(names, torch.zeros(1, len(names)), reads_list=False)
