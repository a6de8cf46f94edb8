"""Finds the columns that a reader needs among a file's own names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from nextrank.errors import DataError
from nextrank.schema.spelling import plain_name

NONE = "none"  # as a flag's value: the file has no such column

_NAMES_SHOWN = 20


class MissingColumnError(DataError):
    """In a folder, zip or workbook, such a part is passed over."""


class EmptyError(MissingColumnError):
    """A file has no rows."""


def places_of(name: str, header: Sequence[str]) -> list[int]:
    """By exact name, else by plain name, else by position from 1."""
    exact = [at for at, other in enumerate(header) if other == name]
    alike = [at for at, other in enumerate(header) if plain_name(other) == plain_name(name) != ""]
    numbered = [at for at in range(len(header)) if str(at + 1) == name]
    return exact or alike or numbered


@dataclass(frozen=True)
class Column:
    role: str
    usual_names: tuple[str, ...]
    given: str | None = None
    required: bool = False
    nested: bool = False  # whether `properties.product_id` counts as `product_id`

    @property
    def flag(self) -> str:
        return f"--{self.role.replace('_', '-')}-column"

    def tiers(self, header: Sequence[str]) -> list[list[int]]:
        """The places of the usual names, in groups that are equally likely, best first."""
        ranks = _ranks(self.usual_names)
        found: dict[tuple[int, int], list[int]] = {}
        for at, name in enumerate(header):
            if (whole := plain_name(name)) in ranks:
                found.setdefault((ranks[whole], 0), []).append(at)
            elif self.nested and (last := plain_name(name.rpartition(".")[2])) in ranks:
                found.setdefault((ranks[last], 1), []).append(at)
        return [found[rank] for rank in sorted(found)]

    def is_in(self, header: Sequence[str]) -> bool:
        """By name: a position is in every row."""
        given = {plain_name(name) or name for name in self.given_names()}
        return bool(self.tiers(header)) or any((plain_name(n) or n) in given for n in header)

    def given_names(self) -> list[str]:
        if not self.given:
            return []
        return list(dict.fromkeys([self.given, *map(str.strip, self.given.split(","))]))

    def given_places(self, header: Sequence[str]) -> list[int]:
        """One place, or one for each name in `a,b`."""
        whole, *parts = self.given_names()
        found = [places_of(name, header) for name in parts]
        if whole in header or not parts or not all(found):
            found = [places_of(whole, header)]
        if not found[0]:
            problem = f"{self.flag} is {quoted(whole)}, but the columns are {listed(header)}."
            raise MissingColumnError(problem + _advice(header))
        return [self.only(places, header) for places in found]

    def only(self, places: Sequence[int], header: Sequence[str]) -> int:
        rivals = [header[at] for at in places]
        if len(rivals) == 1:
            return places[0]
        if not rivals:
            raise MissingColumnError(
                f"no {self.role} column among {listed(header)}. The header must call it "
                f"{self.usual_names[0].split()[0]}, or {self.flag} NAME names it." + _advice(header)
            )
        if len(set(rivals)) == 1:
            raise DataError(f"several columns are named {quoted(rivals[0])}. Rename all but one.")
        raise DataError(
            f"the {self.role} column could be any of {listed(rivals)}. "
            f"Choose one with {self.flag} NAME."
        )

    def check(self, header: Sequence[str]) -> None:
        """Fails early, before a file's rows are read."""
        if self.given and self.required:
            self.given_places(header)
        elif self.required and not self.tiers(header):
            self.only([], header)


@lru_cache(64)
def _ranks(usual_names: tuple[str, ...]) -> dict[str, int]:
    tiers = reversed(list(enumerate(usual_names)))
    return {plain_name(name): rank for rank, tier in tiers for name in tier.split()}


def listed(values: Sequence[str]) -> str:
    shown = ", ".join(quoted(value) for value in values[:_NAMES_SHOWN])
    return (shown or "nothing") + (", ..." if len(values) > _NAMES_SHOWN else "")


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _advice(header: Sequence[str]) -> str:
    if len(header) == 1:
        return " If that is several columns, give their --separator."
    if any(re.fullmatch(r"[\d.]+|.*\d\d[-/:]\d\d.*", name) for name in header):
        return (
            " If the file has no header, name its columns in order, as in --header "
            "user,item,rating,time or --items-header id,title."
        )
    return ""
