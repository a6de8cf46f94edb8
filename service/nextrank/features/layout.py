"""What a bundle's `fusion` reads. It is stored, so no constant can change an old answer."""

from typing import Any

from pydantic import BaseModel

from nextrank.schema.subject import Kind

LONGEST_HISTORY = 10_000


class Columns(BaseModel):
    """Attributes by kind. Booleans count as numbers, and a string as a list of one."""

    numbers: list[str] = []
    labels: dict[str, list[str]] = {}  # each with its commonest values
    labels_kept: int = 1  # of one item's list

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.labels]


class Layout(BaseModel):
    text_window: int  # of how many of the newest history items it reads the text
    longest_history: int = LONGEST_HISTORY  # of how many it reads anything
    compared_items: int = 20
    summary_decays: list[float] = [0.5, 0.85, 1.0]
    reads_text: bool = False
    reads_times: bool = False
    reads_counters: bool = False
    reads_shown: bool = False
    reads_order: bool = False
    ordered_ties: bool = False
    ranks_unknown_ids: bool = False
    event_types: list[str] = []
    target_types: list[str] = []
    attributes: Columns = Columns()
    context: Columns = Columns()
    groups: dict[str, dict[str, Any]] = {}  # each with its own windows
    features: list[str] = []  # the general network's inputs, in order
    adapted: dict[Kind, list[str]] = {}  # the kinds with a network of their own, and its inputs
