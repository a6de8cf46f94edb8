"""Reads a file of items: a catalog, a shop's export of variants, or order lines."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from nextrank.data import names
from nextrank.data.attributes import is_bulky, typed_columns
from nextrank.data.columns import Column, listed, places_of
from nextrank.data.exported import exported_items
from nextrank.data.formats import label_of, prefixed, read_tables
from nextrank.data.formats.unpacking import errors_naming
from nextrank.data.ids import check_ids
from nextrank.data.item_rows import ATTRIBUTE, fill_variants, keep_default_views, one_row_each
from nextrank.data.options import ItemOptions, Report, Source, names_in, to_stderr
from nextrank.data.table import Table, TableSpec, join
from nextrank.errors import DataError
from nextrank.schema.exports import is_exported
from nextrank.schema.items import NO_ATTRIBUTES, ItemData, ItemText, Value
from nextrank.schema.spelling import plain_name, without_type
from nextrank.schema.values import NULLS
from nextrank.text.cleaning import clean_categories, clean_item
from nextrank.text.messages import counted

TEXT_ATTRIBUTES = ("categories", "main_category")  # `--attributes` may name these too

_DEFAULTS = ItemOptions()
_USER = Column("user", names.USER[:3])
_QUANTITY = Column("quantity", names.QUANTITY)
_OF_THE_ITEM = re.compile(r"price|brand|vendor|colou?r|size")
_FOOTER = r"(?i)^((grand )?totals?|sum):?$|^```$"
_LONGEST_TITLE = 100


def read_items(
    source: Source,
    options: ItemOptions = _DEFAULTS,
    report: Report = to_stderr,
    known_ids: Collection[str] = (),
) -> dict[str, ItemData]:
    """`known_ids`, those of the events or of a bundle, settle which of two columns is the id."""
    if is_exported(source, "items"):
        return exported_items(Path(source).expanduser())
    label, layout = label_of(source), _layout(options)
    tables = read_tables(source, layout, report)
    with errors_naming(label):
        for part in tables:
            _choose(part, layout.columns, known_ids)
        table = join(tables, label, prefixed(label, report))
        table.report(table.describe_choice())
        text_roles = [role for role in table.chosen if role != "id"]
        table.rows = table.rows.with_columns(
            pl.col(text_roles).cast(pl.String).replace(list(NULLS), None)
        )
        check_ids(table, "id")
        if "title" in table.chosen:
            is_footer = pl.col("id").str.contains(_FOOTER) & pl.col("title").is_null()
            table.skip(is_footer, "below the table")
        if table.rows.is_empty():
            raise DataError("has no usable items: every row was skipped.")
        roles = _attribute_roles(table, layout.named)
        rows = one_row_each(table, roles)
        named = {role.removeprefix(ATTRIBUTE): role for role in roles}
        strings = [n for n, role in named.items() if table.chosen[role][0] in table.only_strings]
        columns = [rows[role].alias(name) for name, role in named.items()]
        items = _items(rows, typed_columns(columns, strings, table.report))
    untitled = sum(not item.text.title for item in items.values())
    if untitled and "title" in table.chosen:
        table.report(f"no title for {untitled:,} of {counted(len(items), 'item')}")
    return _without_root_category(items, table.report)


def _without_root_category(items: dict[str, ItemData], report: Report) -> dict[str, ItemData]:
    """Split categories such as `Shop/Bags/Totes`, where all of them start at one root."""
    paths = {name for item in items.values() for name in item.text.categories}
    roots = {path.partition("/")[0] for path in paths}
    if len(roots) != 1 or len(paths - roots) < 2:
        return items
    report(f"the categories are paths under {listed(list(roots))}, and are split at their slashes")
    for key, (text, attributes) in items.items():
        steps = clean_categories([step for path in text.categories for step in path.split("/")[1:]])
        items[key] = ItemData(text._replace(categories=steps), attributes)
    return items


def _layout(options: ItemOptions) -> TableSpec:
    columns = [
        Column("id", names.CATALOG_ID, options.id_column, required=True),
        Column("title", names.TITLE, options.title_column),
        Column("main_category", names.MAIN_CATEGORY, options.main_category_column),
        Column("categories", names.CATEGORIES, options.categories_column),
        Column("description", names.DESCRIPTION, options.description_column),
    ]
    given = [name for column in columns for name in column.given_names()]
    return TableSpec(
        columns,
        named=(*names_in(options.attributes), *given),
        prefers=lambda header: not _USER.tiers(header) and columns[1].is_in(header),
        encoding=options.items_encoding or options.encoding,
        separator=options.separator,
        header=names_in(options.items_header),
        sheet=options.items_sheet,
        sheet_flag="--items-sheet",
    )


def _choose(table: Table, columns: Sequence[Column], known_ids: Collection[str]) -> None:
    _choose_id(table, columns[0], known_ids)
    for column in columns[1:]:
        if column.role == "categories" and not column.given:
            _choose_categories(table, column)
        else:
            table.choose(column)
    if "title" not in table.chosen and "description" in table.chosen and not columns[-1].given:
        lengths = table.rows["description"].cast(pl.String).str.len_chars()
        if (lengths > _LONGEST_TITLE).sum() <= lengths.count() / 100:
            table.chosen["title"] = table.chosen.pop("description")
            table.rows = table.rows.rename({"description": "title"})
    for at, name in enumerate(table.header):
        if name in table.unused() and table.is_filled(at):
            table.take(ATTRIBUTE + without_type(name), [at])
    keep_default_views(table)
    fill_variants(table)
    table.spread_lists("id")


def _choose_id(table: Table, column: Column, known_ids: Collection[str]) -> None:
    places = [at for tier in column.tiers(table.header) for at in tier if table.is_filled(at)]
    if known_ids and len(places) > 1 and not column.given:
        known = pl.Series(list(known_ids), dtype=pl.String)
        met = [known.is_in(table.column(at).cast(pl.String).implode()).sum() for at in places]
        if met.count(max(met)) == 1:
            table.take("id", [places[met.index(max(met))]])
            return
    table.choose(column)


def _choose_categories(table: Table, column: Column) -> None:
    """Where an item has no category, its genres or tags stand in."""
    places = [tier[0] for tier in column.tiers(table.header) if table.is_filled(tier[0])]
    if not places:
        return
    lists = []
    for at in places:
        values = table.column(at).cast(pl.String).replace([*NULLS, "[]"], None)
        is_plain = ~values.str.starts_with("[").fill_null(False)
        if table.header[at].endswith(":token_seq"):
            values = values.str.replace_all(" ", "|")
        elif plain_name(table.header[at]) == "tags":
            values = values.str.replace_all(",", "|").zip_with(is_plain, values)
        lists.append(values)
    table.rows = table.rows.with_columns(categories=pl.coalesce(lists))
    table.chosen["categories"] = [table.header[at] for at in places]
    for at in places[1:]:  # rules can still filter on them
        table.take(ATTRIBUTE + without_type(table.header[at]), [at])


def _attribute_roles(table: Table, named: Sequence[str]) -> list[str]:
    """Those worth keeping. Order lines also have columns that describe the order, not the item."""
    roles = [role for role in table.chosen if role.startswith(ATTRIBUTE)]
    own = [role.removeprefix(ATTRIBUTE) for role in roles]
    asked = {at for name in named if not name.isdecimal() for at in places_of(name, own)}
    ids_repeat = table.rows["id"].n_unique() < 0.9 * len(table.rows)
    of_orders = ids_repeat and (_USER.is_in(own) or _QUANTITY.is_in(own))
    kept, left_out = [], []
    for at, (role, name) in enumerate(zip(roles, own, strict=True)):
        # `score` is the retriever's.
        unfit = name == "score" or (of_orders and not _OF_THE_ITEM.search(plain_name(name)))
        if at in asked or not (unfit or is_bulky(table.rows[role])):
            kept.append(role)
        else:
            left_out.append(name)
    if "title" not in table.chosen:
        has_title = Column("title", names.TITLE).is_in(table.header)  # though it is empty
        problem = (
            f"no title column among {listed(table.header)}. "
            "The header must call it title, or --title-column NAME names it."
        )
        if not (asked or has_title) and table.chosen.keys().isdisjoint(ItemText._fields):
            raise DataError(f"{problem} For a file without text, name its --attributes.")
        table.report("no item has a title" if has_title or asked else problem)
    if kept or left_out:
        attributes = listed([role.removeprefix(ATTRIBUTE) for role in kept])
        rest = f"; passed over {listed(left_out)}, which --attributes can name" * bool(left_out)
        table.report(f"attributes: {attributes}{rest}")
    return kept


def _items(rows: pl.DataFrame, columns: dict[str, list[Value | None]]) -> dict[str, ItemData]:
    absent = {field: pl.lit(None) for field in ItemText._fields if field not in rows}
    texts = rows.with_columns(**absent).select("id", *ItemText._fields)
    items = {}
    for (item_id, *fields), *values in zip(texts.iter_rows(), *columns.values(), strict=True):
        attributes = {name: v for name, v in zip(columns, values, strict=True) if v is not None}
        items[item_id] = ItemData(clean_item(*fields), attributes or NO_ATTRIBUTES)
    return items
