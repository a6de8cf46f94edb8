"""Rules on one request: they remove candidates before scoring, and arrange the rest after."""

from collections.abc import Iterable
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np

from nextrank.backends.base import Notice
from nextrank.numeric.arrays import Bools, Ints
from nextrank.numeric.compiled import compiled_brief
from nextrank.rules.boosts import Factors, boosted, multiply
from nextrank.rules.caps import capped
from nextrank.rules.column import Cells
from nextrank.rules.conditions import refuse_mismatch
from nextrank.rules.diversity import MAX_REORDERED, diversified, traits_of
from nextrank.rules.index import CatalogIndex
from nextrank.rules.model import SEEN, Condition, Rules
from nextrank.rules.pins import pinned
from nextrank.schema.columns import Entries, Items
from nextrank.schema.event_types import type_key
from nextrank.text.messages import NAME_CHARS
from nextrank.text.table import TextTable


class Ruling:
    def __init__(
        self, rules: Rules, items: Items, history: Entries, index: CatalogIndex, terms: TextTable
    ) -> None:
        self._rules, self._items, self._terms = rules, items, terms
        self._cells = {name: index.cells(name, items) for name in rules.attributes}
        self.removed: list[dict[str, str]] = []
        self.warnings: list[Notice] = []
        self.moves: dict[int, list[dict[str, Any]]] = {}  # by place among the kept
        self._pins: dict[int, int] = {}  # positions, by place
        self._check(index, history)
        if rules.max_seen:
            is_seen = ~self._not_among(frozenset(history.ids))
            self._cells[SEEN] = Cells([None, "seen"], {str}, is_seen.astype(np.int32))
        self.kept = np.arange(len(items.ids))
        for condition in rules.filter:
            self._keep(self._meets(condition), rule="filter", attribute=condition.attribute)
        if rules.exclude:
            self._keep(self._not_among(rules.exclude), rule="exclude")
        if rules.exclude_seen:
            self._keep(self._not_among(frozenset(seen(rules, history))), rule="exclude_seen")

    @property
    def pinned(self) -> list[str]:
        """The ids that `arrange` has put in a fixed place."""
        return [self._items.ids[place] for place in self._pins]

    def arrange(self, order: Ints, explain: bool = False) -> Ints:
        """From the backend's order of the kept candidates to the one to show."""
        if not self._rules.reorder or not len(order):
            return order
        rules, order = self._rules, self.kept[order]
        steps = (
            ("boost", rules.boost, self._boost),
            ("diversity", rules.diversity, self._diversify),
            ("max_per" if rules.max_per else "max_seen", rules.max_per + rules.max_seen, self._cap),
            ("pin", rules.pin, self._pin),
        )
        for rule, given, step in steps:
            if given:
                before, order = order, step(order)
                if explain:
                    self._note_moves(rule, before, order)
        return self.kept.searchsorted(order)

    def _check(self, index: CatalogIndex, history: Entries) -> None:
        for condition in self._rules.conditions:
            name = condition.attribute
            refuse_mismatch(condition, self._cells[name].types | index.types(name))
        for name in sorted(self._cells):
            if self._cells[name].all_missing() and (self._items or not index.types(name)):
                message = f"A rule reads `{name[:NAME_CHARS]}`, which no candidate has."
                self.warnings.append(Notice("unknown_attribute", message))
        if isinstance(self._rules.exclude_seen, frozenset) and history and not history.types:
            message = "`exclude_seen` names event types, but no item of the history has a `type`."
            self.warnings.append(Notice("rule_skipped", message))

    def _meets(self, condition: Condition) -> Bools:
        return self._cells[condition.attribute].meeting(condition)

    def _not_among(self, ids: frozenset[str]) -> Bools:
        return ~np.frombuffer(bytes(map(ids.__contains__, self._items.ids)), np.bool_)

    def _keep(self, passing: Bools, **why: str) -> None:
        ids, count = self._items.ids, _sift(self.kept, passing)
        self.kept, failed = self.kept[:count], self.kept[count:].tolist()
        self.removed += [{"id": ids[place], **why} for place in failed]

    def _boost(self, order: Ints) -> Ints:
        return boosted(order, self._factors())

    def _factors(self) -> Factors:
        factors = np.empty(len(self._items.ids))
        factors.fill(1)
        for where, by, *_ in self._rules.boost:
            met = reduce(np.logical_and, map(self._meets, where)) if where else factors > 0
            multiply(factors, met, by)
        return factors

    def _diversify(self, order: Ints) -> Ints:
        items, best = self._items, order[:MAX_REORDERED]
        if len(items) > MAX_REORDERED:
            traits, rows = traits_of(items.take(best), self._terms), np.arange(len(best))
            best = best[diversified(traits, rows, self._rules.diversity)]
        else:
            traits = traits_of(items, self._terms)
            best = diversified(traits, best, self._rules.diversity)
        if not any(traits[:, 0].data):
            message = "`diversity` has nothing to compare: no candidate has text or attributes."
            self.warnings.append(Notice("rule_skipped", message))
        return best if len(best) == len(order) else np.concatenate([best, order[MAX_REORDERED:]])

    def _cap(self, order: Ints) -> Ints:
        return capped(order, self._rules.max_per + self._rules.max_seen, self._cells)

    def _pin(self, order: Ints) -> Ints:
        ids, kept = self._items.ids, order.tolist()
        for pin in self._rules.pin:
            if pin.id in ids and (place := ids.index(pin.id)) in kept:
                self._pins.setdefault(place, pin.position)
            else:
                why = "was removed" if pin.id in ids else "is not a candidate"
                message = f"`{pin.written_at}` names {pin.id[:NAME_CHARS]!r}, which {why}."
                self.warnings.append(Notice("rule_skipped", message))
        return np.fromiter(pinned(kept, self._pins), np.int64, len(kept))

    def _note_moves(self, rule: str, before: Ints, after: Ints) -> None:
        """Leaves out the items that only made room for another."""
        old, new = before.argsort() + 1, after.argsort() + 1
        moved = new > old if rule.startswith("max_") else new != old
        if rule == "boost":
            moved &= self._factors()[self.kept] != 1
        elif rule == "pin":
            moved &= np.isin(self.kept, list(self._pins))
        for place in moved.nonzero()[0].tolist():
            move = {"rule": rule, "from": int(old[place]), "to": int(new[place])}
            self.moves.setdefault(place, []).append(move)


@compiled_brief
def _sift(places: Ints, passing: Bools) -> int:
    """Moves those that pass to the front, and returns their number. Both parts keep their order."""
    failed, count = np.empty(len(places), np.int64), 0
    for at in range(len(places)):
        place = places[at]
        places[count], failed[at - count] = place, place
        count += passing[place]
    for at in range(count, len(places)):
        places[at] = failed[at - count]
    return count


def seen(rules: Rules, history: Entries) -> Iterable[str]:
    """The ids that `exclude_seen` removes."""
    if isinstance(rules.exclude_seen, bool):
        return history.ids if rules.exclude_seen else ()
    named, types = set(map(type_key, rules.exclude_seen)), history.types or ()
    meant = {kind for kind in set(types) if kind and type_key(kind) in named}
    return compress(history.ids, map(meant.__contains__, types))
