"""Reads numbers as people write them: 1299, $1,299.00, 1.299,00 EUR, (5)."""

import polars as pl

from nextrank.schema.values import CURRENCY, EITHER_WAY, NEGATIVE, THOUSANDS, WITH_COMMA, WITH_POINT


def read_numbers(values: pl.Series, decimal_comma: bool = False) -> pl.Series:
    """Floats, null where unreadable. The column decides what a comma means, or else the caller."""
    numbers = values.cast(pl.Float64, strict=False)
    if decimal_comma or numbers.count() < values.count():
        text = values.str.normalize("NFKC")
        text = text.str.replace_all(rf"^([(+-]?)(?:{CURRENCY})\s*|\s*(?:{CURRENCY})$", "${1}")
        text = text.str.replace(NEGATIVE, "-${1}${2}${3}")
        text = text.str.replace_all(THOUSANDS, "${1}")
        by_point = text.str.replace_all(",", "").set(~text.str.contains(WITH_POINT), None)
        by_comma = text.str.replace_all(r"\.", "").str.replace(",", ".")
        by_comma = by_comma.set(~text.str.contains(WITH_COMMA), None)
        if by_comma.count() + decimal_comma > by_point.count():
            by_point, by_comma = by_comma, by_point
        numbers = by_point.fill_null(by_comma).cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite(), None)


def has_decimal_commas(values: pl.Series) -> bool:
    return values.str.contains(r"^\D{0,4}[\d. ]*\d,\d\d?\D{0,4}$").sum() > values.count() / 2


def is_ambiguous(values: pl.Series) -> pl.Series:
    """Marks values such as 1,299 and 1.299, unless another shows what the mark means."""
    either_way = values.str.contains(EITHER_WAY).fill_null(False)
    return either_way & (not (values.str.contains(r"\d[.,]\d") & ~either_way).any())
