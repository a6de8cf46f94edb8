"""The service's `catalog` file. The ranking log names it, so that offline jobs see it too."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from nextrank.bundle import Bundle
from nextrank.data.options import ItemOptions, Report, changed
from nextrank.errors import naming_missing_packages
from nextrank.live.stores import open_store, pages
from nextrank.live.stores.base import PAGE_BYTES, Log
from nextrank.schema.items import ItemData
from nextrank.settings import Settings


def read_catalog(
    settings: Settings, bundle: Bundle | None, report: Report
) -> Mapping[str, ItemData]:
    if settings.catalog is None:
        return {}
    with naming_missing_packages("--catalog"):
        from nextrank.data.items import read_items  # it brings in polars

    known_ids = bundle.items.ids if bundle else ()
    return read_items(settings.catalog, settings.catalog_columns, report, known_ids)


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
