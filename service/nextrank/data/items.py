"""Reads a file of items."""

from functools import lru_cache
from pathlib import Path

import polars as pl

from nextrank.data import columns as names
from nextrank.data.columns import Column, listed
from nextrank.data.formats import errors_naming, read_table
from nextrank.data.ids import check_ids
from nextrank.data.options import ItemOptions, Report, to_stderr
from nextrank.data.table import Table
from nextrank.errors import DataError
from nextrank.schema.items import ItemText
from nextrank.text.cleaning import clean_categories, clean_paragraphs, clean_text

_DEFAULTS = ItemOptions()


def read_items(
    path: Path, options: ItemOptions = _DEFAULTS, report: Report = to_stderr
) -> dict[str, ItemText]:
    with errors_naming(path):
        table = read_table(path, _columns(options), options, report, has_lists=True)
        _check_text_columns(table)
        check_ids(table, "id")
        table.skip(~pl.col("id").is_last_distinct(), "whose id comes again further down")
        if table.rows.is_empty():
            raise DataError("has no usable items: every row was skipped.")
        items = _texts(table)
    untitled = sum(not text.title for text in items.values())
    if untitled and "title" in table.chosen:
        table.report(f"no title for {untitled:,} of {len(items):,} items")
    return items


def _columns(options: ItemOptions) -> list[Column]:
    return [
        Column("id", names.CATALOG_ID_NAMES, options.id_column, required=True),
        Column("title", names.TITLE_NAMES, options.title_column),
        Column("main_category", names.MAIN_CATEGORY_NAMES, options.main_category_column),
        Column("categories", names.CATEGORIES_NAMES, options.categories_column),
        Column("description", names.DESCRIPTION_NAMES, options.description_column),
    ]


def _check_text_columns(table: Table) -> None:
    if "title" in table.chosen:
        return
    problem = (
        f"no title column among {listed(table.header)}. "
        "The header must call it title, or `nextrank train --title-column NAME` names it."
    )
    if len(table.chosen) == 1:
        raise DataError(problem)
    table.report(problem)


def _texts(table: Table) -> dict[str, ItemText]:
    absent = {field: pl.lit(None) for field in ItemText._fields if field not in table.chosen}
    rows = table.rows.with_columns(**absent).select("id", *ItemText._fields)
    # Many items share their categories.
    main_category, categories = lru_cache(4096)(clean_text), lru_cache(4096)(clean_categories)
    return {
        item_id: ItemText(
            clean_text(title), main_category(main), categories(listing), clean_paragraphs(about)
        )
        for item_id, title, main, listing, about in rows.iter_rows()
    }
