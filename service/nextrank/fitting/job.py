"""What every model's training starts from."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from nextrank.arrays import Floats
from nextrank.fitting.loop import Schedule
from nextrank.fitting.options import TrainOptions
from nextrank.fitting.split import Stage
from nextrank.text.terms import Terms

CHECKED_TARGETS = 8000


@dataclass(frozen=True)
class Job:
    """It holds no held-out event, so no model can see one."""

    options: TrainOptions
    validation: Stage
    items: int  # those with training events; they are the first rows
    embeddings: Floats
    terms: Terms
    mask_seen: bool
    device: torch.device

    @property
    def refits(self) -> bool:
        """Whether models go on to learn from the validation events. The paper's do not."""
        return self.options.recipe == "tuned" or self.options.holdout == "none"

    def checked(self) -> Stage:
        """The validation targets that early stopping scores after each epoch."""
        return self.validation.sample(CHECKED_TARGETS, self.options.seed)

    def start(self) -> np.random.Generator:
        """Each model seeds afresh, so it comes out the same whichever others are trained."""
        torch.manual_seed(self.options.seed)
        return np.random.default_rng(self.options.seed)

    def schedule(self, model: str, default: Schedule) -> Schedule:
        return Schedule(
            self.options.epochs.get(model, default.epochs),
            self.options.patience.get(model, default.patience),
            self.options.max_steps.get(model, default.max_steps),
        )

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(values, device=self.device)
