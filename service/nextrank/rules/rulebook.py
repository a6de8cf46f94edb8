"""What rules need of a catalog, made once at start-up."""

from collections.abc import Iterable, Sequence

from nextrank.backends.resources import Resources
from nextrank.backends.text_tables import term_table
from nextrank.rules.conditions import refuse_mismatch
from nextrank.rules.index import CatalogIndex
from nextrank.rules.model import Rules
from nextrank.rules.ruling import Ruling
from nextrank.schema.columns import Entries, Items
from nextrank.schema.items import Value


class Rulebook:
    def __init__(self, resources: Resources) -> None:
        self.index = CatalogIndex(resources.catalog)  # live changes replace it
        self.terms = term_table(resources)

    def check(self, rules: Rules) -> None:
        """Raises a RequestError for a comparison that cannot work on the catalog."""
        for condition in rules.conditions:
            refuse_mismatch(condition, self.index.types(condition.attribute))

    def values(self, names: Iterable[str], items: Items) -> dict[str, list[Value | None]]:
        """Return each of these attributes as the items have it now."""
        return {name: self.index.cells(name, items).by_item() for name in names}

    def fields(self, names: Sequence[str], items: Items) -> list[dict[str, Value | None]]:
        """Return these fields for each item, with None for any that it lacks."""
        rows = zip(*self.values(names, items).values(), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def apply(self, rules: Rules, candidates: Items, history: Entries) -> Ruling:
        return Ruling(rules, candidates, history, self.index, self.terms)
