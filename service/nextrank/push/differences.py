"""Works out what has to be sent for the live catalog to agree with a feed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nextrank.data.columns import counted
from nextrank.schema.items import ItemData, Value

Row = dict[str, Any]  # as PATCH /catalog takes it


@dataclass
class Differences:
    added: list[Row] = field(default_factory=list)
    changed: list[Row] = field(default_factory=list)
    removed: list[Row] = field(default_factory=list)
    unchanged: int = 0
    left_alone: int = 0  # live items that the feed lacks, without `replace`
    fields: Counter[str] = field(default_factory=Counter)  # on how many items each changed

    def describe(self) -> str:
        fields = ", ".join(f"{name} on {count:,}" for name, count in self.fields.most_common(8))
        which = f" ({fields})" if fields else ""
        summary = (
            f"{len(self.added):,} added, {len(self.changed):,} changed{which}, "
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
            found.fields.update([*changes, *unset])
        else:
            found.unchanged += 1
    lacking = [item_id for item_id in live if item_id not in feed]
    if replace:
        found.removed = [{"id": item_id, "deleted": True} for item_id in lacking]
    else:
        found.left_alone = len(lacking)
    return found


def _fields(item: ItemData) -> dict[str, Value]:
    return {**item.attributes, **{name: text for name, text in item.text._asdict().items() if text}}


def _is_same(one: Value, other: Value | None) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)  # True equals 1
