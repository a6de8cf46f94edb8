"""Files in which an item has several rows: a product's variants, order lines, later changes."""

import polars as pl

from nextrank.data import names
from nextrank.data.columns import Column
from nextrank.data.table import Table
from nextrank.schema.items import ItemText
from nextrank.text.messages import counted

ATTRIBUTE = "attribute "  # starts the role of such a column

_PRODUCT = Column("product", names.PRODUCT)
_STORE_VIEW = Column("store_view", names.STORE_VIEW)
_USER = Column("user", names.USER[:3])


def keep_default_views(table: Table) -> None:
    """Keep only the row without a store view, of an item for which Magento wrote translations."""
    for tier in _STORE_VIEW.tiers(table.header)[:1]:
        is_default = pl.col(str(tier[0])).is_null()
        table.rows = table.rows.with_columns(has_default=is_default.any().over("id"))
        table.skip(pl.col("has_default") & ~is_default, "for other store views than the default")


def fill_variants(table: Table) -> None:
    """Shopify gives a product's own fields only in the row of its first variant."""
    for tier in _PRODUCT.tiers(table.header)[:1]:
        product = pl.col(str(tier[0]))
        shared = [
            role
            for role, (name, *_) in table.chosen.items()
            if role != "id" and not name.lower().startswith(("variant", "option", "image"))
        ]
        table.rows = table.rows.with_columns(
            pl.when(product.is_null())
            .then(pl.col(role))
            .otherwise(pl.col(role).fill_null(pl.col(role).first().over(product)))
            .alias(role)
            for role in shared
        )


def one_row_each(table: Table, attributes: list[str]) -> pl.DataFrame:
    """Each field gets its commonest value that is filled, and of equals the last.

    Among order lines, those with a customer go first: the others are often notes on the stock.
    """
    roles = [*(field for field in ItemText._fields if field in table.chosen), *attributes]
    items = table.rows.select(pl.col("id").unique(maintain_order=True))
    if len(items) == len(table.rows):
        return table.rows.select("id", *roles)
    table.report(
        f"{len(table.rows):,} rows describe {counted(len(items), 'item')}; "
        "each field gets its commonest value, or the last"
    )
    users = [role for role in table.chosen if _USER.tiers([role.removeprefix(ATTRIBUTE)])]
    sold = pl.col(users[0]).is_not_null() if users else pl.col("id").is_not_null()
    rows = table.rows.with_columns(sold=sold).with_row_index("row")
    for role in roles:
        values = rows.drop_nulls(role).group_by("id", role)
        counts = values.agg(pl.col("sold").sum(), pl.len(), pl.col("row").max())
        best = counts.sort("sold", "len", "row").unique("id", keep="last").select("id", role)
        items = items.join(best, on="id", how="left", maintain_order="left")
    return items
