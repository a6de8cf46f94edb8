"""Holds everything that training is given, once it has been read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nextrank.schema.attribute_history import AttributeHistory
from nextrank.schema.cases import Case
from nextrank.schema.events import EventLog
from nextrank.schema.items import Attributes, ItemData


@dataclass(frozen=True)
class Sources:
    log: EventLog
    items: Mapping[str, ItemData]
    cases: Sequence[Case] = ()
    attribute_history: AttributeHistory = ()
    users: Mapping[str, Attributes] = field(default_factory=dict)  # by key
    listed: frozenset[str] | None = None  # the items that may be recommended; None: all
