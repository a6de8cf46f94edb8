from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from nextrank.schema.attribute_history import AttributeHistory
from nextrank.schema.cases import Case
from nextrank.schema.sequences import Events
from nextrank.training.fit.loop import Schedule
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.split import Stage

CHECKED_TARGETS = 8000


@dataclass(frozen=True)
class Job:
    """A job holds what every model trains from. It has no held-out event, so no model sees one."""

    options: TrainOptions
    validation: Stage
    corpus: Corpus
    cases: Sequence[Case]  # those with targets, oldest first if they have times
    impressions: Sequence[Case]  # all cases, with or without targets, to count what was shown
    attribute_history: AttributeHistory
    items: int  # how many items have training events; they are the first rows
    mask_seen: bool
    device: torch.device

    def steps(self, events: Events) -> Events:
        """Return the events for a sequence model: with ordered ties, each is its own basket."""
        return events.in_order() if self.options.ordered_ties else events

    def checked(self) -> Stage:
        """Return the validation targets that early stopping scores after each epoch."""
        return self.validation.sample(CHECKED_TARGETS, self.options.seed)

    def start(self) -> np.random.Generator:
        """Reseed torch and return a new generator, so no model depends on which others train."""
        torch.manual_seed(self.options.seed)
        return np.random.default_rng(self.options.seed)

    def schedule(self, model: str, default: Schedule) -> Schedule:
        """Return `default` with the flags applied. `paper` refits only without a holdout."""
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
