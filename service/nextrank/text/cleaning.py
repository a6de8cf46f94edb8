"""Turns an item's fields into plain text, alike for files, requests and `/items`."""

import ast
import csv
import html
import json
import re
import unicodedata
import warnings
from collections.abc import Sequence
from functools import lru_cache

from nextrank.schema.items import ItemText
from nextrank.schema.values import NULLS

# Only real HTML tags are removed, so that "<Limited Edition>" and "vector<int>" stay.
_INLINE_TAGS = "a|b|big|code|em|font|i|mark|s|small|span|strike|strong|sub|sup|u"
_BLOCK_TAGS = (
    "article|blockquote|body|br|center|dd|div|dl|dt|figure|h[1-6]|head|hr|html|iframe|img|li|link|"
    "meta|ol|p|pre|section|table|tbody|td|th|thead|tr|ul"
)
_ATTRIBUTES = r"(?:\s[^<>=]*=[^<>]*|\s*/?)"
_INLINE = re.compile(rf"</?(?:{_INLINE_TAGS}){_ATTRIBUTES}>", re.IGNORECASE)
_BLOCK = re.compile(rf"</?(?:{_BLOCK_TAGS}){_ATTRIBUTES}>", re.IGNORECASE)
_HIDDEN = re.compile(r"<(script|style)\b[^<>]*>.*?(?:</\1>|$)|<!--.*?(?:-->|$)", re.I | re.DOTALL)
_ENTITY = re.compile(r"&#?\w{1,32};")  # the semicolon is required: "Cut&copy" is no entity
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff\ud800-\udfff\ufffd]")
_ESCAPED_BREAK = re.compile(r"(?<!\b[A-Z]:)(?:\\r)?\\n")  # but not in C:\new
_ESCAPED_QUOTE = re.compile(r"""\\(["'])""")
_CATEGORY_BREAK = re.compile(r"\|| > ")
_ROOT = r"(?:Default Category|Root Catalog(?:/Default Category)?|Root Category)"
# A comma separates categories, except in the likes of "1,000 pieces" or "Shoes, Bags & Hats".
_COMMA_BREAK = re.compile(rf"(?<!\\),(?!\d{{3}}\b|[^>]{{0,60}} (?:&|and) )| > |,(?={_ROOT})")
_MAGENTO_ROOT = re.compile(rf"{_ROOT}(?:/|$)")
_SLASH = re.compile(r"(?<!\\)/")
_PIECE = re.compile(r".{1,200}(?: |$)|.{200}")  # NFC is quadratic in a run of accents, so cut it
_LONGEST_LIST = 2000  # characters between its strings; parsing a longer one would stall requests
_NO_CATEGORY = "(no genres listed)"  # MovieLens
_STRING = re.compile(r"""('(?:[^'\\]|\\.)*+(?:'|$)|"(?:[^"\\]|\\.)*+(?:"|$))(\s+(?=['"]))?""")

Field = str | Sequence[str] | None


def clean_item(
    title: str | None = None,
    main_category: str | None = None,
    categories: Field = None,
    description: Field = None,
) -> ItemText:
    return ItemText(
        clean_text(title),
        clean_text(main_category),
        clean_categories(categories),
        clean_paragraphs(description),
    )


def clean_text(text: str | None) -> str:
    if not text or text in NULLS:
        return ""
    for _ in range(2):  # shops often escape what was already escaped
        if "&" in text:
            text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if "\\" in text:
        text = _ESCAPED_QUOTE.sub(r"\1", _ESCAPED_BREAK.sub(" ", text))
    if "<" in text:
        text = _BLOCK.sub(" ", _INLINE.sub("", _HIDDEN.sub(" ", text)))
    if not text.isprintable() or "\ufffd" in text:
        text = _CONTROL.sub("", text)
    text = " ".join(text.split())
    if text.isascii():
        return text
    return _PIECE.sub(lambda piece: unicodedata.normalize("NFC", piece[0]), text)


def clean_paragraphs(field: Field) -> str:
    if isinstance(field, str):
        parts = as_list(field)
        return clean_text(field if parts is None else " ".join(parts))
    return clean_text(" ".join(field or ()))


def clean_categories(field: Field) -> tuple[str, ...]:
    if isinstance(field, str):
        return _split_categories(field) if len(field) > 500 else _split_common_categories(field)
    return _distinct([clean_text(name) for name in field or ()])


def _split_categories(field: str) -> tuple[str, ...]:
    if (parts := as_list(field)) is not None:
        return clean_categories(parts)
    names: list[str] = []
    for text in map(clean_text, field.splitlines()):
        names += (_CATEGORY_BREAK if "|" in text else _COMMA_BREAK).split(text)
    steps = (step for name in names for step in _path_steps(name.strip()))
    return _distinct([step.strip().replace("\\,", ",") for step in steps])


def _path_steps(name: str) -> list[str]:
    """Split Magento's `Default Category/Bags/Totes`. Other slashes stay, as in `Audio/Video`."""
    root = _MAGENTO_ROOT.match(name)
    return [s.replace("\\/", "/") for s in _SLASH.split(name[root.end() :])] if root else [name]


_split_common_categories = lru_cache(4096)(_split_categories)


def _distinct(names: list[str]) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if name not in ("", _NO_CATEGORY))


def as_list(field: str) -> list[str] | None:
    """Parse a list as JSON, Python, NumPy or PostgreSQL writes it in a cell, or return None."""
    if len(field) <= _LONGEST_LIST and re.fullmatch(r"\{[^:\r\n]*\}", field):
        return next(csv.reader([field[1:-1]], escapechar="\\"))
    if not (field.startswith("[") and field.endswith("]")):
        return None
    try:
        return strings_in(json.loads(field, parse_int=str, parse_float=str))
    except (ValueError, RecursionError):
        pass
    if len(_STRING.sub("_", field)) > _LONGEST_LIST:
        return None
    with_commas = _STRING.sub(lambda found: found[1] + "," * bool(found[2]), field)
    try:
        with warnings.catch_warnings(action="ignore"):
            return strings_in(ast.literal_eval(with_commas))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def as_values(field: str, splits: bool = False) -> tuple[str, ...] | None:
    """Return a cell of a list attribute as its values. With `splits`, `a|b` and `a,b` are two."""
    entries = as_list(field)
    if entries is None:
        entries = field.split("|" if "|" in field else ",") if splits else [field]
    return tuple(filter(None, map(str.strip, entries))) or None


def strings_in(value: object) -> list[str]:
    if isinstance(value, dict):  # shop systems list categories as {"id": 9, "name": "Tents"}
        return strings_in(value.get("name") or value.get("title"))
    if isinstance(value, list | tuple):
        return [text for part in value for text in strings_in(part)]
    return [] if value is None or value is ... else [str(value)]
