"""Reads the service's `catalog` file, and notices where live changes hide it.

The ranking log names the file, so that offline jobs see it too.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import compress
from pathlib import Path
from typing import Any

from nextrank.backends.resources import Resources
from nextrank.bundle import Bundle
from nextrank.data.options import ItemOptions, Report, changed
from nextrank.errors import naming_missing_packages
from nextrank.live.stores import open_store, pages
from nextrank.live.stores.base import PAGE_BYTES, Log
from nextrank.schema.catalog import Catalog, Edit
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemData, ItemUpdate
from nextrank.settings import Settings
from nextrank.telemetry.logs import logger
from nextrank.telemetry.metrics import Metrics
from nextrank.text.messages import NAME_CHARS


def read_catalog(
    settings: Settings, bundle: Bundle | None, report: Report
) -> Mapping[str, ItemData]:
    if settings.catalog is None:
        return {}
    with naming_missing_packages("--catalog"):
        from nextrank.data.items import read_items  # it brings in polars

    known_ids = bundle.items.ids if bundle else ()
    items = read_items(settings.catalog, settings.catalog_columns, report, known_ids)
    listed = compress(known_ids, bundle.items.is_listed.tolist()) if bundle else ()
    if lacking := sum(item_id not in items for item_id in listed):
        report(
            f"{settings.catalog} lacks {lacking:,} of the bundle's items, which are still "
            "recommended. `nextrank push --replace` removes them."
        )
    return items


class HiddenValues:
    """Finds the items whose values in the catalog file are hidden by older live changes."""

    def __init__(self, resources: Resources, metrics: Metrics) -> None:
        self.ids: set[str] = set()
        self._resources = resources
        self._older: dict[str, set[str | None]] = {}  # by item: fields, and None for its deletion
        self._gauge = metrics.gauge("catalog_hidden_items", "Items hiding a newer file.", "livemax")

    def follow(self, edits: Sequence[tuple[str, Edit, float]], anew: bool) -> None:
        if anew:
            self.ids, self._older = set(), {}
        catalog, touched = self._resources.catalog, set()
        for item_id, edit, time in (each for each in edits if each[0] in catalog.layers[0]):
            fields = {None} if edit is None else set(ItemUpdate(*edit).fields)
            if time < self._resources.catalog_changed_at:
                self._older.setdefault(item_id, set()).update(fields)
            elif item_id in self._older:
                self._older[item_id] -= fields
            touched.add(item_id)
        hidden = {key for key in touched & self._older.keys() if self._differs(catalog, key)}
        if hidden - self.ids:
            logger.warning(
                "The catalog file is newer than the live changes of %d of its items, such as %r, "
                "and those changes still win. To make the file the truth, run `nextrank push "
                "--items FILE --replace`.",
                len(hidden),
                min(hidden)[:NAME_CHARS],
            )
        self.ids = (self.ids - touched) | hidden
        self._gauge().set(len(self.ids))

    def _differs(self, catalog: Catalog, item_id: str) -> bool:
        older, filed = self._older[item_id], catalog.layers[0][item_id].attributes
        if item_id not in catalog:
            return None in older
        live, file = (each.items(Entries([item_id])) for each in (catalog, catalog.without_edits()))
        served = {**live.attributes(0), **live.text(0)._asdict()}
        wanted = {**filed, **{name: text for name, text in file.text(0)._asdict().items() if text}}
        return any(served.get(name) != wanted[name] for name in wanted if name in older)


def describe_catalog(settings: Settings) -> dict[str, Any] | None:
    if settings.catalog is None:
        return None
    path = str(settings.catalog.absolute()).encode(errors="replace").decode()  # JSON is UTF-8
    return {"path": path, "columns": changed(settings.catalog_columns, ItemOptions)}


def with_served_catalog(settings: Settings, report: Report) -> Settings:
    """Where no catalog is set, take the one that the newest logged ranking was made with."""
    if settings.catalog is not None or settings.state is None:
        return settings
    with closing(open_store(settings.state, create=False)) as store:
        head = store.status().heads[Log.RANKINGS]
        newest = pages(store, Log.RANKINGS, max(head - PAGE_BYTES, 0), head)
        rows = [row for page, _ in newest for row in page]
    if not (rows and (served := rows[-1].get("catalog"))):
        return settings
    if not (path := Path(served["path"])).exists():
        report(
            f"The service ranks with the catalog {path}, which is not on this machine, so its "
            "prices, stock and new items are missing here. Name a copy with --catalog."
        )
        return settings
    report(f"Using the service's catalog, {path}.")
    columns = ItemOptions(**served["columns"])
    return settings.model_copy(update={"catalog": path, "catalog_columns": columns})
