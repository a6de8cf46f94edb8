"""What every model's training starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from nextrank.schema.attribute_history import AttributeHistory
from nextrank.schema.cases import Case
from nextrank.schema.events import Events
from nextrank.training.fit.loop import Schedule
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.split import Stage

CHECKED_TARGETS = 8000


@dataclass(frozen=True)
class Job:
    """It holds no held-out event, so no model can see one."""

    options: TrainOptions
    validation: Stage
    corpus: Corpus
    cases: Sequence[Case]  # those with targets, oldest first if they have times
    impressions: Sequence[Case]  # those and the others, for counting what was shown
    attribute_history: AttributeHistory
    items: int  # those with training events; they are the first rows
    mask_seen: bool
    device: torch.device

    def steps(self, events: Events) -> Events:
        """As a model of order reads them."""
        return events.in_order() if self.options.ordered_ties else events

    def checked(self) -> Stage:
        """The validation targets that early stopping scores after each epoch."""
        return self.validation.sample(CHECKED_TARGETS, self.options.seed)

    def start(self) -> np.random.Generator:
        """Each model seeds afresh, so it comes out the same whichever others are trained."""
        torch.manual_seed(self.options.seed)
        return np.random.default_rng(self.options.seed)

    def schedule(self, model: str, default: Schedule) -> Schedule:
        """Models go on to learn from the validation events, but for the paper's."""
        refits = self.options.recipe == "tuned" or self.options.holdout == "none"
        epochs = self.options.epochs.get(model, default.epochs)
        return Schedule(
            epochs,
            self.options.patience.get(model, default.patience),
            self.options.max_steps.get(model, default.max_steps),
            min(default.refit_epochs, (epochs + 2) // 4) if refits else 0,
        )

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(values, device=self.device)
