"""This module holds the training options. It imports little, so the command starts quickly."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Holdout = Literal["last", "time", "none"]
Recipe = Literal["tuned", "paper"]
Repeats = Literal["keep", "mask"]

MODELS = ("popularity", "sasrec", "dcnv2", "lightgcn", "fusion")
RECIPE_MODELS = {"tuned": ("sasrec", "fusion"), "paper": ("sasrec", "dcnv2", "lightgcn")}


@dataclass(frozen=True)
class TrainOptions:
    holdout: Holdout | None = None  # None: `last`, or `none` with cases
    recipe: Recipe = "tuned"
    models: tuple[str, ...] = ()  # empty: the recipe's
    repeats: Repeats | None = None  # None: follow the log
    seed: int = 0
    encoder: str | None = None  # None: the default; "none": no embeddings
    device: str = "auto"
    case_users: int = 5000
    target_types: tuple[str, ...] = ()  # empty: all but returns and dislikes
    negative_types: tuple[str, ...] = ()  # empty: returns and dislikes
    user_attributes: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()  # the catalog's columns to learn from
    reads_order: bool | None = None  # None: if there are lists from the user's retriever
    only_these_types: bool = False  # whether rows of other types were left out of the log
    ordered_ties: bool = False  # whether events of one time are in a real order
    sasrec_width: int = 64
    sasrec_depth: int | None = None  # None: the recipe's
    sasrec_history: int = 50
    # By model; a model that is not named keeps its recipe's value.
    epochs: Mapping[str, int] = field(default_factory=dict)
    patience: Mapping[str, int] = field(default_factory=dict)
    max_steps: Mapping[str, int] = field(default_factory=dict)

    @property
    def named_negatives(self) -> list[str] | None:
        """Return the negative types as a manifest has them."""
        return (
            [name for name in self.negative_types if name != "none"]
            if self.negative_types
            else None
        )

    def chosen_models(self) -> list[str]:
        """Return the chosen models, plus SASRec for `fusion` and `popularity` for new users."""
        chosen = {"popularity", *(self.models or RECIPE_MODELS[self.recipe])}
        if "fusion" in chosen:
            chosen.add("sasrec")
        return [model for model in MODELS if model in chosen]
