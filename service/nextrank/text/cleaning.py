"""Turns a catalog's fields into plain text."""

import ast
import html
import json
import re
import unicodedata
import warnings

# Only real tags, so that "<Limited Edition>" and "vector<int>" stay.
_INLINE_TAGS = "a|b|big|code|em|font|i|mark|s|small|span|strike|strong|sub|sup|u"
_BLOCK_TAGS = (
    "article|blockquote|body|br|center|dd|div|dl|dt|figure|h[1-6]|head|hr|html|iframe|img|li|link|"
    "meta|ol|p|pre|section|table|tbody|td|th|thead|tr|ul"
)
_ATTRIBUTES = r"(?:\s[^<>=]*=[^<>]*)?\s*/?"
_INLINE = re.compile(rf"</?(?:{_INLINE_TAGS}){_ATTRIBUTES}>", re.IGNORECASE)
_BLOCK = re.compile(rf"</?(?:{_BLOCK_TAGS}){_ATTRIBUTES}>", re.IGNORECASE)
_HIDDEN = re.compile(r"<(script|style)\b[^<>]*>.*?(?:</\1>|$)|<!--.*?(?:-->|$)", re.I | re.DOTALL)
_ENTITY = re.compile(r"&#?\w{1,32};")  # with its semicolon: "Cut&copy" is no entity
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")
_CATEGORY_BREAK = re.compile(r"\|| > ")
_NO_CATEGORY = "(no genres listed)"  # MovieLens


def clean_text(text: str | None) -> str:
    if not text:
        return ""
    for _ in range(2):  # shops often escape what was already escaped
        if "&" in text:
            text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if "<" in text:
        text = _BLOCK.sub(" ", _INLINE.sub("", _HIDDEN.sub(" ", text)))
    if not text.isprintable():
        text = _CONTROL.sub("", text)
    return unicodedata.normalize("NFC", " ".join(text.split()))


def clean_paragraphs(field: str | None) -> str:
    parts = _as_list(field)
    return clean_text(field if parts is None else " ".join(parts))


def clean_categories(field: str | None) -> tuple[str, ...]:
    parts = _as_list(field)
    names = _CATEGORY_BREAK.split(clean_text(field)) if parts is None else map(clean_text, parts)
    distinct = dict.fromkeys(name.strip() for name in names)
    return tuple(name for name in distinct if name not in ("", _NO_CATEGORY))


def _as_list(field: str | None) -> list[str] | None:
    """A list as JSON, or as Python prints it, which is how pandas saves one in a CSV."""
    if not (field and field.startswith("[") and field.endswith("]")):
        return None
    try:
        return _strings(json.loads(field, parse_int=str, parse_float=str))
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            return _strings(ast.literal_eval(field))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _strings(value: object) -> list[str]:
    if isinstance(value, dict):  # shop systems list categories as {"id": 9, "name": "Tents"}
        return _strings(value.get("name") or value.get("title"))
    if isinstance(value, list | tuple):
        return [text for part in value for text in _strings(part)]
    return [] if value is None else [str(value).encode(errors="ignore").decode()]
