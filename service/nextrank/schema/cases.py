"""Defines a case: a list of candidates at a moment, with what the user chose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nextrank.schema.items import MISSING, Attributes, Mention, Value
from nextrank.schema.subject import NO_SUBJECT, Kind, RetrievedBy, Subject


@dataclass(slots=True)
class Case:
    user_id: str | None
    time: float | None  # seconds since 1970
    history: list[str | Mention] | None  # None: the user's events strictly before `time`
    retrieved: list[str | Mention]  # best first, each id once
    targets: list[str]  # may be empty, and may name items that were not retrieved
    shown: list[str] | None = None  # in display order, where that differs from `retrieved`
    context: Attributes = field(default_factory=dict)
    subject: Subject = NO_SUBJECT
    retriever: RetrievedBy | None = "caller"  # None: the ranking's log did not say what was asked
    scenario: str | None = None
    pinned: Sequence[str] = ()  # the ids that a pin rule placed
    # The catalog's values at that moment: by attribute, one for each of `retrieved`.
    attributes: Mapping[str, Sequence[Value | None]] = field(default_factory=dict)
    is_logged: bool = False  # true if it comes from the ranking log, not the user's own cases
    anonymous_id: str | None = None

    @property
    def kind(self) -> Kind | None:
        return self.retriever and self.subject.kind(self.retriever)

    def ids(self) -> list[str]:
        return list(map(id_of, self.retrieved))

    def chosen(self) -> set[str]:
        """Return the targets that reflect the user's taste: those shown, but not by a pin."""
        offered = self.ids() if self.shown is None else set(self.shown).intersection(self.ids())
        return set(self.targets).intersection(offered).difference(self.pinned)

    def candidates(self) -> list[str | Mention]:
        """Return the retrieved items, each with the attributes that it had at that moment."""
        if not self.attributes:
            return self.retrieved
        spelt: list[str | Mention] = []
        for item, *values in zip(self.retrieved, *self.attributes.values(), strict=True):
            mention = Mention(item) if isinstance(item, str) else item
            pairs = zip(self.attributes, values, strict=True)
            then = {name: MISSING if value is None else value for name, value in pairs}
            spelt.append(mention._replace(attributes={**then, **mention.attributes}))
        return spelt


def id_of(item: str | Mention) -> str:
    return item if isinstance(item, str) else item.id
