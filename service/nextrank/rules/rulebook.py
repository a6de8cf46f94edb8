"""Applies rules to one request: removes candidates before scoring, and arranges the rest after."""

from collections.abc import Iterable
from itertools import compress
from types import NoneType
from typing import Any

import numpy as np

from nextrank.arrays import Bools, Ints
from nextrank.backends.base import Notice
from nextrank.backends.resources import Resources
from nextrank.backends.text_tables import term_table
from nextrank.rules.caps import capped
from nextrank.rules.conditions import meeting, refuse_mismatch
from nextrank.rules.diversity import MAX_REORDERED, diversified, traits_of
from nextrank.rules.index import CatalogIndex
from nextrank.rules.model import Cap, Condition, Rules
from nextrank.rules.parsing import NAME_CHARS
from nextrank.rules.pins import pinned
from nextrank.schema.columns import Entries, Items
from nextrank.text.table import TextTable
from nextrank.text.terms import blank_terms, words


class Rulebook:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._index = CatalogIndex(resources.catalog)
        self.terms = term_table(resources)
        # Compiled now, so that no request waits for it.
        one = np.zeros(1, np.int64)
        capped(one, [Cap("id", 1, None, "")], {"id": [""]})
        diversified(words(blank_terms(1)), one, 1.0)

    @property
    def index(self) -> CatalogIndex:
        self._index.follow(self._resources.catalog)
        return self._index

    def check(self, rules: Rules) -> None:
        """Raises a RequestError for a comparison that cannot work on the catalog."""
        for condition in rules.conditions:
            refuse_mismatch(condition, self.index.types(condition.attribute))

    def apply(self, rules: Rules, candidates: Items, history: Entries) -> "Ruling":
        return Ruling(rules, candidates, history, self.index, self.terms)


class Ruling:
    def __init__(
        self, rules: Rules, items: Items, history: Entries, index: CatalogIndex, terms: TextTable
    ) -> None:
        self._rules, self._items, self._terms = rules, items, terms
        self._values = {name: index.values(name, items) for name in sorted(rules.attributes)}
        self._types = {name: set(map(type, values)) for name, values in self._values.items()}
        self.removed: list[dict[str, str]] = []
        self.warnings: list[Notice] = []
        self.moves: dict[int, list[dict[str, Any]]] = {}  # by place among the kept
        self._check(index, history)
        self._is_kept = np.ones(len(items), np.bool_)
        for condition in rules.filter:
            self._remove(~self._meets(condition), rule="filter", attribute=condition.attribute)
        for rule, ids in ("exclude", rules.exclude), ("exclude_seen", set(seen(rules, history))):
            if ids:
                self._remove(np.frombuffer(bytes(map(ids.__contains__, items.ids)), "?"), rule=rule)
        self.kept = self._is_kept.nonzero()[0]

    def arrange(self, order: Ints, explain: bool = False) -> Ints:
        """From the backend's order of the kept candidates to the one to show."""
        if not self._rules.reorder or not len(order):
            return order
        rules, order = self._rules, self.kept[order]
        among_kept = self._is_kept.cumsum() - 1
        steps = (
            ("boost", rules.boost, self._boost),
            ("diversity", rules.diversity, self._diversify),
            ("max_per", rules.max_per, self._cap),
            ("pin", rules.pin, self._pin),
        )
        for rule, given, step in steps:
            if given:
                before, order = order, step(order)
                if explain:
                    self._note_moves(rule, among_kept[before], among_kept[order])
        arranged: Ints = among_kept[order]
        return arranged

    def _check(self, index: CatalogIndex, history: Entries) -> None:
        for condition in self._rules.conditions:
            name = condition.attribute
            refuse_mismatch(condition, self._types[name] | index.types(name))
        for name, types in self._types.items():
            if types == {NoneType} or not (types or index.types(name)):
                message = f"A rule reads `{name[:NAME_CHARS]}`, which no candidate has."
                self.warnings.append(Notice("unknown_attribute", message))
        if isinstance(self._rules.exclude_seen, frozenset) and history and not history.types:
            message = "`exclude_seen` names event types, but no item of the history has a `type`."
            self.warnings.append(Notice("rule_skipped", message))

    def _meets(self, condition: Condition) -> Bools:
        name = condition.attribute
        return meeting(condition, self._values[name], self._types[name])

    def _remove(self, failing: Bools, **why: str) -> None:
        failing = failing & self._is_kept
        self._is_kept ^= failing
        self.removed += [{"id": key, **why} for key in compress(self._items.ids, failing.tobytes())]

    def _boost(self, order: Ints) -> Ints:
        factors = self._factors = np.ones(len(self._items))
        for boost in self._rules.boost:
            met = np.logical_and.reduce([self._is_kept, *map(self._meets, boost.where)])
            factors[met] *= boost.by
        by = factors[order]
        # On a tie the larger factor goes first, so that an item lands on the place it was given.
        boosted: Ints = order[np.lexsort((-by, np.arange(1, len(order) + 1) / by))]
        return boosted

    def _diversify(self, order: Ints) -> Ints:
        items, best = self._items, order[:MAX_REORDERED]
        if len(items) > MAX_REORDERED:
            traits, rows = traits_of(items.take(best), self._terms), np.arange(len(best))
            best = best[diversified(traits, rows, self._rules.diversity)]
        else:
            traits = traits_of(items, self._terms)
            best = diversified(traits, best, self._rules.diversity)
        if not traits[:, 0].any():
            message = "`diversity` has nothing to compare: no candidate has text or attributes."
            self.warnings.append(Notice("rule_skipped", message))
        return np.concatenate([best, order[MAX_REORDERED:]])

    def _cap(self, order: Ints) -> Ints:
        return capped(order, self._rules.max_per, self._values)

    def _pin(self, order: Ints) -> Ints:
        ids = self._items.ids
        self._pins: dict[int, int] = {}
        for pin in self._rules.pin:
            if pin.id in ids and self._is_kept[place := ids.index(pin.id)]:
                self._pins.setdefault(place, pin.position)
            else:
                why = "was removed" if pin.id in ids else "is not a candidate"
                message = f"`{pin.written_at}` names {pin.id[:NAME_CHARS]!r}, which {why}."
                self.warnings.append(Notice("rule_skipped", message))
        return pinned(order, self._pins)

    def _note_moves(self, rule: str, before: Ints, after: Ints) -> None:
        """Leaves out the items that only made room for another."""
        old, new = before.argsort() + 1, after.argsort() + 1
        moved = new > old if rule == "max_per" else new != old
        if rule == "boost":
            moved &= self._factors[self.kept] != 1
        elif rule == "pin":
            moved &= np.isin(self.kept, list(self._pins))
        for place in moved.nonzero()[0].tolist():
            move = {"rule": rule, "from": int(old[place]), "to": int(new[place])}
            self.moves.setdefault(place, []).append(move)


def seen(rules: Rules, history: Entries) -> Iterable[str]:
    """The ids that `exclude_seen` removes."""
    if isinstance(rules.exclude_seen, bool):
        return history.ids if rules.exclude_seen else ()
    return compress(history.ids, map(rules.exclude_seen.__contains__, history.types or ()))
