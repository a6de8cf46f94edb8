"""Works out what has to be sent for the live catalog to agree with a feed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nextrank.schema.items import ItemData, Value
from nextrank.schema.spelling import plain_name
from nextrank.text.messages import counted

Row = dict[str, Any]  # as PATCH /catalog takes it


@dataclass
class Differences:
    added: list[Row] = field(default_factory=list)
    changed: list[Row] = field(default_factory=list)
    removed: list[Row] = field(default_factory=list)
    unchanged: int = 0
    left_alone: int = 0  # live items that the feed lacks, without `replace`
    fields: Counter[str] = field(default_factory=Counter)  # on how many items each changed
    cleared: Counter[str] = field(default_factory=Counter)  # from how many each was removed

    def describe(self) -> str:
        fields = [f"{name} on {count:,}" for name, count in self.fields.most_common(8)]
        fields += [f"{name} removed from {n:,}" for name, n in self.cleared.most_common(8)]
        which = f" ({', '.join(fields)})" if fields else ""
        untitled = sum("title" not in row for row in self.added)
        bare = f" ({untitled:,} without a title)" if untitled else ""
        summary = (
            f"{len(self.added):,} added{bare}, {len(self.changed):,} changed{which}, "
            f"{len(self.removed):,} removed and {self.unchanged:,} unchanged."
        )
        if self.left_alone:
            others = counted(self.left_alone, "live item")
            return f"{summary} The feed lacks {others}, which --replace would remove."
        return summary


def differences(
    feed: Mapping[str, ItemData], live: Mapping[str, ItemData], replace: bool
) -> Differences:
    """With `replace`, the items and the values that the feed lacks are removed too."""
    found = Differences()
    for item_id, item in feed.items():
        wanted, old = _fields(item), _fields(live.get(item_id, ItemData()))
        changes = {name: v for name, v in wanted.items() if not _is_same(v, old.get(name))}
        unset = [name for name in old if name not in wanted] if replace else []
        row: Row = {"id": item_id, **{n: changes[n] for n in item.text._fields if n in changes}}
        row["attributes"] = {name: changes[name] for name in item.attributes if name in changes}
        if item_id not in live:
            found.added.append(row)
        elif changes or unset:
            found.changed.append(row | {"unset": unset})
            found.fields.update(list(changes))
            found.cleared.update(unset)
        else:
            found.unchanged += 1
    lacking = [item_id for item_id in live if item_id not in feed]
    if replace:
        found.removed = [{"id": item_id, "deleted": True} for item_id in lacking]
    else:
        found.left_alone = len(lacking)
    return found


def other_spellings(feed: Mapping[str, ItemData], live: Mapping[str, ItemData]) -> dict[str, str]:
    """Return the live name of each attribute that the feed spells otherwise, such as `In Stock`."""
    own, known = (
        {name for item in each.values() for name in item.attributes} for each in (feed, live)
    )
    spellings = {plain_name(name): name for name in sorted(known - own)}
    return {n: spellings[plain_name(n)] for n in sorted(own - known) if plain_name(n) in spellings}


def _fields(item: ItemData) -> dict[str, Value]:
    return {**item.attributes, **{name: text for name, text in item.text._asdict().items() if text}}


def _is_same(one: Value, other: Value | None) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)  # True equals 1
