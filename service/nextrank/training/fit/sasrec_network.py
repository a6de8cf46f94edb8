"""Defines SASRec (Kang and McAuley, 2018) in torch. `models.sasrec` serves it compiled."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextrank.numeric.arrays import Arrays, Floats
from nextrank.training.fit.dropout import PooledDropout
from nextrank.training.fit.export import all_linear_arrays, linear_arrays, to_array

TEXT_COMPONENTS = 128
HEADS = 2


@dataclass(frozen=True)
class Shape:
    width: int
    depth: int
    history: int


class TransformerBlock(nn.Module):
    def __init__(self, shape: Shape, tuned: bool) -> None:
        super().__init__()
        width = shape.width
        inner = 2 * width if tuned else width
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.feed_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, inner)
        self.contract = nn.Linear(inner, width)
        # Starts out attending to recent items. In the paper's network it stays at zero.
        slopes = torch.linspace(1, 0.3, HEADS)[:, None] * tuned
        self.by_distance = nn.Parameter(-slopes * torch.arange(shape.history).log1p(), tuned)

    def attention_bias(self, length: int) -> Tensor:
        steps = torch.arange(length, device=self.by_distance.device)
        distance = steps[:, None] - steps
        return self.by_distance[:, distance.clamp(min=0)].masked_fill(distance < 0, -torch.inf)

    def forward(self, hidden: Tensor, drop: nn.Module) -> Tensor:
        batch, length, _ = hidden.shape
        qkv = self.qkv(self.attention_norm(hidden)).view(batch, length, 3, HEADS, -1)
        query, key, value = qkv.permute(2, 0, 3, 1, 4).contiguous()
        logits = query @ key.mT * query.shape[-1] ** -0.5 + self.attention_bias(length)
        mixed = (logits.softmax(-1) @ value).transpose(1, 2).reshape(hidden.shape)
        hidden = hidden + drop(self.mix(mixed))
        inner = functional.relu(self.expand(self.feed_norm(hidden)))
        fed: Tensor = hidden + drop(self.contract(inner))
        return fed

    def export(self) -> Arrays:
        width, length = self.mix.in_features, self.by_distance.shape[1]
        arrays = all_linear_arrays(self) | {"bias": to_array(self.attention_bias(length))}
        folds = ("qkv", self.qkv, self.attention_norm), ("expand", self.expand, self.feed_norm)
        for name, layer, norm in folds:
            arrays |= linear_arrays(name, layer.weight * norm.weight, layer(norm.bias))
        for part in ("qkv.weight", "qkv.bias"):
            arrays[part][..., :width] *= (width // HEADS) ** -0.5
        return arrays


class SASRecNetwork(nn.Module):
    """An item's vector is its own part plus, if `tuned`, a linear map of its text embedding."""

    text: Tensor

    def __init__(self, embeddings: Floats, shape: Shape, dropout: float, tuned: bool) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self._centre, self._basis = _principal_axes(embeddings, TEXT_COMPONENTS if tuned else 0)
        text = embeddings @ self._basis
        text -= self._centre @ self._basis
        self.register_buffer("text", torch.from_numpy(text), persistent=False)
        self.from_text = nn.Parameter(0.05 * torch.randn(text.shape[1], width))
        self.ids = nn.Parameter(0.02 * torch.randn(len(embeddings), width))
        self.positions = nn.Parameter(0.02 * torch.randn(shape.history, width))
        self.input_norm = nn.LayerNorm(width)
        self.blocks = [TransformerBlock(shape, tuned) for _ in range(shape.depth)]
        self._registered_blocks = nn.ModuleList(self.blocks)
        self.output_norm = nn.LayerNorm(width)
        self.drop = PooledDropout(dropout)

    def item_vectors(self, rows: Tensor | None = None, sparse: bool = False) -> Tensor:
        """Return these rows' vectors, or all. With `sparse`, only the rows get a gradient."""
        if rows is None:
            return self.ids + self.text @ self.from_text
        own = functional.embedding(rows, self.ids, sparse=sparse)
        return own + self.text.index_select(0, rows) @ self.from_text

    def forward(self, vectors: Tensor) -> Tensor:
        """Return the user's state after each item, given item vectors padded on the right."""
        hidden = self.drop(self.input_norm(vectors + self.positions[: vectors.shape[1]]))
        for block in self.blocks:
            hidden = block(hidden, self.drop)
        states: Tensor = self.output_norm(hidden)
        return states

    def export(self) -> Arrays:
        from_text = self._basis @ to_array(self.from_text)
        arrays: Arrays = {
            "items": to_array(self.item_vectors()),
            "from_text.weight": from_text,
            "from_text.bias": -self._centre @ from_text,
            "positions": to_array(self.positions),
        }
        for name, norm in (("input", self.input_norm), ("output", self.output_norm)):
            arrays |= {f"{name}_scale": to_array(norm.weight), f"{name}_shift": to_array(norm.bias)}
        for index, block in enumerate(self.blocks):
            arrays |= {f"{index}.{name}": array for name, array in block.export().items()}
        return arrays


def _principal_axes(embeddings: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the mean, and half-whitened axes on which items lie at about unit length."""
    centre = embeddings.mean(axis=0)
    covariance = embeddings.T @ embeddings / len(embeddings) - np.outer(centre, centre)
    variances, axes = np.linalg.eigh(covariance)
    kept = np.flatnonzero(variances > 1e-5)[::-1][:count]
    scale = variances[kept] ** 0.25 * np.sqrt(np.sqrt(variances[kept]).sum())
    return centre, (axes[:, kept] / scale).astype(np.float32)
