"""Describes what `fusion` reads. Bundles store it, so a new constant cannot change old answers."""

from typing import Any

from pydantic import BaseModel

from nextrank.schema.event_types import NegativeKind
from nextrank.schema.subject import Kind

LONGEST_HISTORY = 10_000


class Columns(BaseModel):
    """Lists attributes by kind. Booleans count as numbers, and a string as a list of one."""

    numbers: list[str] = []
    labels: dict[str, list[str]] = {}  # each with its commonest values
    labels_kept: int = 1  # how many values of one item's list are read

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.labels]


class Layout(BaseModel):
    text_window: int  # the text of this many of the newest history items is read
    longest_history: int = LONGEST_HISTORY  # older events than this many are ignored
    compared_items: int = 20
    summary_decays: list[float] = [0.5, 0.85, 1.0]
    reads_text: bool = False
    reads_times: bool = False
    reads_counters: bool = False
    reads_shown: bool = False
    reads_order: bool = False
    reads_amounts: bool = False
    reads_cart: bool = False
    reads_affinity: bool = False
    reads_query: bool = True  # it needs no table, so any bundle can
    ordered_ties: bool = False
    ranks_unknown_ids: bool = False
    event_types: list[str] = []
    target_types: list[str] = []
    purchase_types: list[str] = []
    negative_types: dict[str, NegativeKind] = {}  # these are no part of a lineup's history
    learned_negatives: list[NegativeKind] = []  # the kinds that training met often enough
    forgiven_negatives: list[NegativeKind] = []  # after these, the network alone places the item
    user_attributes: dict[str, list[float] | None] = {}  # as `features.audiences.Ranges`
    attributes: Columns = Columns()
    context: Columns = Columns()
    groups: dict[str, dict[str, Any]] = {}  # each with its own windows
    features: list[str] = []  # the general network's inputs, in order
    adapted: dict[Kind, list[str]] = {}  # the kinds with a network of their own, and its inputs
