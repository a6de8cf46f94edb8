"""Runs the epoch loop, with early stopping, that every model trains in."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Generic, Never, TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

from nextrank.training.progress import progress

Network = TypeVar("Network", bound=nn.Module)
Losses = Callable[[], Iterator[Tensor]]  # yields one epoch's losses, a batch at a time
STEPS_AVERAGED = 30  # updates within the average's span; more add time and change nothing


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int
    max_steps: int | None = None  # in one epoch
    refit_epochs: int = 0  # how many of `epochs` are reserved for `Trainer.refit`


class Trainer(Generic[Network]):
    """Trains a network. With `averaging`, it scores and keeps a moving average of the weights."""

    def __init__(
        self,
        label: str,
        network: Network,
        optimizer: torch.optim.Optimizer,
        schedule: Schedule,
        averaging: float = 0,
    ) -> None:
        self._label, self._schedule, self._averaging = label, schedule, averaging
        self._network, self._optimizer = network, optimizer
        shared = {id(buffer): buffer for buffer in network.buffers()}  # these are never trained
        self._average = copy.deepcopy(network, shared) if averaging else network
        self._steps = 0
        self._stride = max(int(1 / (1 - averaging) / STEPS_AVERAGED), 1)

    def fit(self, losses: Losses, validate: Callable[[Network], float] | None) -> int:
        """Train, keep the weights that `validate` scores best or the last; return their epoch."""
        epochs = self._schedule.epochs - self._schedule.refit_epochs
        return self._run(self._label, epochs, losses, validate)

    def refit(self, losses: Losses) -> None:
        """Train for the remaining `refit_epochs`, once nothing is left to validate on."""
        if self._schedule.refit_epochs:
            self._run(f"{self._label} on all events", self._schedule.refit_epochs, losses, None)

    def _run(
        self, label: str, epochs: int, losses: Losses, validate: Callable[[Network], float] | None
    ) -> int:
        best_score, best_epoch, best_state = float("-inf"), 0, self._network.state_dict()
        with progress(label, epochs, "epoch") as bar:
            for epoch in range(1, epochs + 1):
                self._run_epoch(losses, bar)
                with torch.no_grad():
                    score = validate(self._average.eval()) if validate else epoch
                if score > best_score:
                    best_score, best_epoch = score, epoch
                    best_state = copy.deepcopy(self._average.state_dict())
                if validate:
                    bar.set_postfix_str(f"best validation {abs(best_score):.4f}", refresh=False)
                bar.update()
                if epoch - best_epoch >= self._schedule.patience:
                    bar.total = epoch
                    break
        self._network.eval().load_state_dict(best_state)
        self._average.load_state_dict(best_state)
        return best_epoch

    def _run_epoch(self, losses: Losses, bar: "tqdm[Never]") -> None:
        self._network.train()
        for step, loss in enumerate(islice(losses(), self._schedule.max_steps), 1):
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            self._steps += 1
            if self._averaging and self._steps % self._stride == 0:
                self._update_average()
            if step % 100 == 0:  # redraw the bar, as an epoch of a large log takes minutes
                bar.update(0)

    @torch.no_grad()
    def _update_average(self) -> None:
        kept = min(self._averaging, 1 - 5 / (4 + self._steps))  # forget the start quickly
        rate = 1 - kept**self._stride
        for mean, now in zip(self._average.parameters(), self._network.parameters(), strict=True):
            mean.lerp_(now, rate)
