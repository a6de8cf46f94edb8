"""Trains a large table of item vectors at a cost that follows the batch, and not the catalog."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

DECAY_EVERY = 64  # steps; weight decay passes over the whole table


class SparseAdamW(torch.optim.AdamW):
    """Runs AdamW, but moves only those rows of a table that have a sparse gradient.

    AdamW's momentum goes on moving a row for some twenty steps after each gradient. Here the row
    goes that whole way at once, so it ends about where AdamW would leave it. torch's `SparseAdam`
    drops that part, and so moves a rare item a tenth as far.
    """

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is not None and table.grad.is_sparse:
                    self._move_rows(table, table.grad.coalesce(), group)
                    table.grad = None  # so that AdamW passes over it
        return super().step(closure)

    @torch.no_grad()
    def _move_rows(self, table: nn.Parameter, gradient: Tensor, group: dict[str, Any]) -> None:
        state, (momentum, memory) = self.state[table], group["betas"]
        if not state:
            last_steps = torch.zeros(len(table), dtype=torch.int64, device=table.device)
            state.update(step=0, last_steps=last_steps, squares=torch.zeros_like(table))
        step = state["step"] = state["step"] + 1
        rows, values = gradient.indices()[0], gradient.values()
        squares = state["squares"].index_select(0, rows)
        squares.mul_(memory ** (step - state["last_steps"][rows, None]))
        squares.addcmul_(values, values, value=1 - memory)
        state["squares"].index_copy_(0, rows, squares)
        state["last_steps"][rows] = step
        scales = squares.div_(1 - memory**step).sqrt_().add_(group["eps"])
        # This sums the geometric series of the steps that momentum would take.
        rate = group["lr"] * (1 - momentum) / (1 - momentum / memory**0.5)
        table.index_copy_(
            0, rows, table.index_select(0, rows).addcdiv_(values, scales, value=-rate)
        )
        if step % DECAY_EVERY == 0:
            table.mul_((1 - group["lr"] * group["weight_decay"]) ** DECAY_EVERY)
