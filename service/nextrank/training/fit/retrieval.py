"""Scores the whole catalog for a block of users at a time, so memory stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nextrank.models.id_model import DotProductModel
from nextrank.numeric.arrays import Ints, highest
from nextrank.training.prepare.split import Stage

SCORES_PER_BLOCK, FEWEST_IN_BLOCK = 2**22, 64
RETRIEVED = 200


@dataclass(frozen=True)
class CatalogScorer:
    """Scores the catalog as the dot product of `items` and `users`, one for each stage basket."""

    stage: Stage
    users: Tensor
    items: Tensor
    mask_seen: bool

    @classmethod
    def of(
        cls, model: DotProductModel, stage: Stage, mask_seen: bool, device: torch.device
    ) -> "CatalogScorer":
        """Build a scorer with the serving code, so cases hold what the backend ranks first."""
        users = np.empty((len(stage), model.items.shape[1]), np.float32)
        for vector, history, user in zip(users, stage.histories(), stage.users, strict=True):
            vector[:] = model.vector(history[history < len(model.items)], user)
        items = torch.as_tensor(model.items, device=device)
        return cls(stage, torch.as_tensor(users, device=device), items, mask_seen)

    def top(self, count: int = RETRIEVED) -> list[Ints]:
        """Return each user's top `count` items, best first, or fewer if the catalog runs out."""
        found = []
        for _, scores in self._blocks():
            if scores.is_cpu:  # on a CPU, `topk` takes three times as long as `highest`
                found += [highest(row, count) for row in scores.numpy()]
                continue
            best = scores.topk(min(count, len(self.items)))
            pairs = zip(best.indices.cpu().numpy(), best.values.cpu().numpy(), strict=True)
            found += [rows[values > -np.inf] for rows, values in pairs]
        return found

    def ndcg(self) -> float:
        return float(ndcg_at_10(self.target_ranks()).mean())

    def target_ranks(self) -> Tensor:
        """Return each target's rank from 1, or infinity if it is masked or unknown."""
        ranks = []
        for block, scores in self._blocks():
            targets = torch.as_tensor(self.stage.select(block).targets, device=scores.device)
            own = scores.gather(1, targets.clamp(max=len(self.items) - 1)[:, None])
            reachable = (targets < len(self.items)) & own[:, 0].isfinite()
            ranks.append(torch.where(reachable, scores.ge_(own).sum(1), torch.inf))
        return torch.cat(ranks).cpu()

    def _blocks(self) -> Iterator[tuple[slice, Tensor]]:
        size = max(FEWEST_IN_BLOCK, SCORES_PER_BLOCK // len(self.items))
        # Blocks take turns in one buffer, as fresh memory costs more than the product.
        buffer = self.users.new_empty(min(size, len(self.users)), len(self.items))
        for start in range(0, len(self.users), size):
            users = self.users[block := slice(start, start + size)]
            scores = torch.mm(users, self.items.T, out=buffer[: len(users)])
            if self.mask_seen:
                seen = self.stage.select(block).histories()
                owners = np.repeat(np.arange(len(seen)), [len(items) for items in seen])
                rows = np.concatenate(seen)
                known = rows < len(self.items)
                scores[owners[known], rows[known]] = -torch.inf
            yield block, scores


def ndcg_at_10(ranks: Tensor) -> Tensor:
    return torch.where(ranks <= 10, 1 / torch.log2(ranks + 1), 0)
