"""A list of candidates at a moment, with what the user chose."""

from dataclasses import dataclass, field

from nextrank.schema.items import Attributes, Mention


@dataclass(slots=True)
class Case:
    user_id: str | None
    time: float | None  # seconds since 1970
    history: list[str | Mention] | None  # None: the user's events strictly before `time`
    retrieved: list[str | Mention]  # best first, each id once
    targets: list[str]  # may be empty, and may name items that were not retrieved
    shown: list[str] | None = None  # in display order, where that differs from `retrieved`
    context: Attributes = field(default_factory=dict)

    def ids(self) -> list[str]:
        return list(map(id_of, self.retrieved))


def id_of(item: str | Mention) -> str:
    return item if isinstance(item, str) else item.id
