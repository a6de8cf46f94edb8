"""Reads numbers as people write them: 1299, $1,299.00, 1.299,00 EUR, (5)."""

import polars as pl

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|kr|zł)"
_NEGATIVE = r"^\((.*)\)$|^(.*\d)-$|^\u2212(.*)$"
_WITH_POINT = r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)([eE][+-]\d+)?$"
_WITH_COMMA = r"^[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$"


def read_numbers(values: pl.Series) -> pl.Series:
    """Floats, null where unreadable. The column as a whole decides what a comma means."""
    plain = values.cast(pl.Float64, strict=False)
    if plain.count() == values.count():
        return plain.set(~plain.is_finite(), None)
    text = values.str.replace_all(rf"^([(+-]?){_CURRENCY}\s*|\s*{_CURRENCY}$", "${1}")
    text = text.str.replace(_NEGATIVE, "-${1}${2}${3}")
    text = text.str.replace_all(r"[\s'\u2019](\d{3})\b", "${1}")
    with_point, with_comma = (text.str.contains(form) for form in (_WITH_POINT, _WITH_COMMA))
    by_point = text.str.replace_all(",", "", literal=True).set(~with_point, None)
    by_comma = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    by_comma = by_comma.set(~with_comma, None)
    first, second = (
        (by_comma, by_point) if with_comma.sum() > with_point.sum() else (by_point, by_comma)
    )
    numbers = first.fill_null(second).cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite(), None)


def is_ambiguous(values: pl.Series) -> pl.Series:
    """Marks values such as 1,299, where no other value shows what the comma means."""
    shown = values.str.contains(r"\d\.\d|,\d{3},|,(\d{1,2}|\d{4,})\b|\b0,\d|\d{4},").any()
    return values.str.contains(r"\d,\d{3}\b").fill_null(False) & (not shown)
