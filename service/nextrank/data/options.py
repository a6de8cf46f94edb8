"""How to read files. Each field is a flag and a keyword of `train`; None means "work it out"."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import TypeAdapter, ValidationError

from nextrank.errors import ConfigError

Report = Callable[[str], None]
Ties = Literal["hash", "file"]
Source = Any  # a path, or a pandas or polars frame; neither library is imported for its type
Names = str | Sequence[str]  # "a,b" or ["a", "b"]
Text = str | None


def to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def names_in(value: Names) -> tuple[str, ...]:
    parts = value.split(",") if isinstance(value, str) else value
    return tuple(dict.fromkeys(part.strip() for part in parts if part.strip()))


@dataclass(frozen=True)
class Flag:
    """Describes a field to the command line."""

    help: str
    takes: Any = None  # the command line's type, where Python takes more
    default: str | None = None  # in words, for the help
    least: int | None = None
    most: int | None = None
    panel: str | None = None


class FlagError(ConfigError, ValueError):
    """An option has a value that it cannot have."""


def changed(options: Any, group: Any) -> dict[str, Any]:
    """The fields of `group` that `options` has given another value."""
    values = ((field, getattr(options, field.name)) for field in fields(group))
    return {field.name: value for field, value in values if value != field.default}


def check_values(options: Any) -> None:
    """What the command line checks, for callers in Python."""
    for field in fields(options):
        python_type, flag, *_ = (*get_args(field.type), None, None)
        if not isinstance(flag, Flag) or flag.takes in (Path, Path | None, list[Path]):
            continue
        value = getattr(options, field.name)
        try:
            TypeAdapter(python_type).validate_python(value, strict=True)
        except ValidationError as error:
            raise FlagError(f"{field.name}={value!r}: {error.errors()[0]['msg']}.") from None
        if None not in (flag.least, value) and not flag.least <= value <= (flag.most or value):
            most = f"to {flag.most}" if flag.most else "up"
            raise FlagError(f"{field.name}={value!r}: give a number from {flag.least} {most}.")


@dataclass(frozen=True)
class Inputs:
    events: Annotated[Source, Flag("Files with a user, an item and a time a row.", list[Path])]
    items: Annotated[Source, Flag("Item ids with their text and attributes.", Path | None)] = None
    cases: Annotated[Source, Flag("Your retriever's lists, or impressions.", list[Path])] = ()
    _: KW_ONLY
    users: Annotated[Source, Flag("User ids with their attributes.", Path | None)] = None


def _events(help_text: str, takes: Any = None) -> Flag:
    return Flag(help_text, takes, panel="Reading the events")


def _items(help_text: str, takes: Any = None) -> Flag:
    return Flag(help_text, takes, panel="Reading the items")


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    encoding: Annotated[str, Flag("Of CSV and TSV files, such as cp1252.")] = "utf-8"
    separator: Annotated[Text, Flag("An unusual separator in CSV files.")] = None


@dataclass(frozen=True, kw_only=True)
class EventOptions(FileOptions):
    user_column: Annotated[Text, _events("The user.")] = None
    anonymous_column: Annotated[Text, _events("The visitor, before a login; or none.")] = None
    item_column: Annotated[Text, _events("The item.")] = None
    time_column: Annotated[Text, _events("The time, or DATE,CLOCK; none keeps file order.")] = None
    date_format: Annotated[Text, _events("Such as %d/%m/%Y.")] = None
    event_column: Annotated[Text, _events("The type, or none.")] = None
    event_types: Annotated[Names, _events("Keep only these types: purchase,cart.", Text)] = ()
    quantity_column: Annotated[Text, _events("Negative for a return; or none.")] = None
    value_column: Annotated[Text, _events("The whole line's money, or none.")] = None
    price_column: Annotated[Text, _events("The price of one, where there is no value.")] = None
    order_column: Annotated[Text, _events("The order, which is a basket; or none.")] = None
    query_column: Annotated[Text, _events("What the user searched for, or none.")] = None
    segment_events: Annotated[
        Names, _events("More of Segment's events to read: 'Product Rated=like'.", Text)
    ] = ()
    segment_item_key: Annotated[Text, _events("A Segment product's id, such as sku.")] = None
    rating_column: Annotated[Text, _events("The rating.")] = None
    min_rating: Annotated[float | None, _events("Keep only ratings from this up.")] = None
    where: Annotated[
        str | Sequence[str],
        _events("Keep rows that meet this: 'country=UK,IE', 'qty>0', 'id!=test*'.", list[str]),
    ] = ()
    header: Annotated[Names, _events("Names for a file without a header: user,item.", Text)] = ()
    sheet: Annotated[Text, _events("The sheet of a workbook, or the file in a zip.")] = None
    ties: Annotated[
        Ties | None, _events("Equal times are a basket (hash, the default), or in order (file).")
    ] = None
    seed: Annotated[
        int | None, Flag("The same seed repeats a run.", default="0", least=0, most=2**32 - 1)
    ] = None


@dataclass(frozen=True, kw_only=True)
class ItemOptions(FileOptions):
    id_column: Annotated[Text, _items("The id.")] = None
    title_column: Annotated[Text, _items("The title.")] = None
    main_category_column: Annotated[Text, _items("The main category.")] = None
    categories_column: Annotated[Text, _items("The categories.")] = None
    description_column: Annotated[Text, _items("The description.")] = None
    attributes: Annotated[Names, _items("The columns to learn from: price,brand.", Text)] = ()
    items_header: Annotated[Names, _items("Names for a file without a header.", Text)] = ()
    items_sheet: Annotated[Text, _items("The sheet of a workbook, or the file in a zip.")] = None
    items_encoding: Annotated[Text, _items("Where it differs from --encoding.")] = None


@dataclass(frozen=True, kw_only=True)
class UserOptions(FileOptions):
    users_id_column: Annotated[Text, Flag("The id.", panel="Reading the users")] = None
    user_attributes: Annotated[
        Names, Flag("The columns to learn from: country,age.", Text, panel="Reading the users")
    ] = ()


@dataclass(frozen=True, kw_only=True)
class ReadOptions(UserOptions, ItemOptions, EventOptions):
    pass


def segment_types(pairs: Names) -> dict[str, str]:
    """Return `--segment-events` as a table."""
    if wrong := [pair for pair in names_in(pairs) if "=" not in pair]:
        raise FlagError(f"--segment-events: write {wrong[0]!r} as NAME=TYPE.")
    return dict(pair.rsplit("=", 1) for pair in names_in(pairs))
