"""One line of a cases file: a list of candidates at a moment, and what the user chose."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import orjson

Item = str | dict[str, Any]
LATEST_SECONDS = 10**11  # a larger epoch counts milli-, micro- or nanoseconds


@dataclass(slots=True, kw_only=True)
class Case:
    line: int
    user_id: str  # empty for an anonymous user
    key: str  # unique in its file, whatever the order of the lines
    time: float | None  # seconds since 1970
    history: list[Item] | None  # None: the user's events strictly before `time`
    retrieved: list[Item]  # best first, each id once
    targets: list[str]  # those retrieved come first, in the retriever's order
    retriever_ranks: list[int]  # of the targets that were retrieved, from 1
    shown: list[str] | None
    context: dict[str, Any] | None
    target_popularity: int | None
    simple: bool  # it has a history and one `target`
    question: str  # a hash of the history and the targets, equal across retrievers
    digest: bytes  # of all that can reach a request


def item_id(item: Item) -> str:
    if isinstance(item, str):
        return item
    name: str = item.get("id") or item["title"]
    return name


def parse_case(line: str, number: int, needs_list: bool) -> Case:
    """Raises ValueError, with a message that names the field."""
    fields = _fields(line, needs_list)
    user_id = "" if fields.get("user_id") is None else _id(fields["user_id"], "user_id")
    time = None if fields.get("time") is None else _seconds(fields["time"])
    history = None if fields.get("history") is None else _items(fields["history"], "history")
    if history is None and not user_id:
        history = []
    if history is None and time is None:
        raise ValueError("no history, and no time before which to take the user's events")
    by_id: dict[str, Item] = {}
    for item in _items(fields.get("retrieved", []), "retrieved"):
        by_id.setdefault(item_id(item), item)
    retrieved, wanted = list(by_id.values()), _targets(fields)
    ranks = {name: rank for rank, name in enumerate(by_id, 1) if name in wanted}
    shown = None if fields.get("shown") is None else _ids(fields["shown"], "shown")
    context = fields.get("context")
    if not isinstance(context, dict | None):
        raise ValueError(f"context must be an object, not {_quoted(context)}")
    # Stored results hold these hashes, so those of a simple case must never change.
    chosen = next(iter(wanted)) if len(wanted) == 1 else sorted(wanted)
    more = [part for part in (time, shown, context) if part is not None]
    past = time if history is None else [item_id(item) for item in history]
    return Case(
        line=number,
        user_id=user_id,
        key=user_id if time is None else f"{user_id}@{time}",
        time=time,
        history=history,
        retrieved=retrieved,
        targets=[*ranks, *sorted(wanted - ranks.keys())],
        retriever_ranks=list(ranks.values()),
        shown=shown,
        context=context,
        target_popularity=_popularity(fields.get("target_popularity")),
        simple=history is not None and "targets" not in fields,
        question=_digest([past, chosen]).hex()[:12],
        digest=_digest([user_id, history, chosen, retrieved, *more]),
    )


def _fields(line: str, needs_list: bool) -> dict[str, Any]:
    try:
        fields = json.loads(line)  # unlike orjson, it keeps every digit of a long numeric id
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not JSON ({error.msg}, column {error.pos + 1}); each line must be one whole object"
        ) from None
    if not isinstance(fields, dict):
        raise ValueError("each line must be one object with user_id, retrieved and targets")
    absent = {
        # A user under another name must not pass for an anonymous one.
        "user_id": "user_id" not in fields and any("user" in name.lower() for name in fields),
        "targets": "targets" not in fields and "target" not in fields,
        "retrieved": needs_list and "retrieved" not in fields,
    }
    if missing := [name for name in absent if absent[name]]:
        raise ValueError(f"no {' and no '.join(missing)}; the line has {list(fields)[:10]}")
    return fields


def _targets(fields: dict[str, Any]) -> set[str]:
    if "targets" not in fields:
        return {item_id(_item(fields["target"], "target"))}
    return set(_ids([] if fields["targets"] is None else fields["targets"], "targets"))


def _ids(values: Any, field: str) -> list[str]:
    return [item_id(item) for item in _items(values, field)]


def _items(values: Any, field: str) -> list[Item]:
    if not isinstance(values, list):
        raise ValueError(f"{field} must be a list of items, not {_quoted(values)}")
    return [value if value and type(value) is str else _item(value, field) for value in values]


def _item(value: Any, field: str) -> Item:
    if not isinstance(value, dict):
        return _id(value, field)
    for key in ("id", "item_id"):
        if value.get(key) not in (None, ""):
            name = _id(value.pop(key), field)
            return value | {"id": name}
    if isinstance(value.get("title"), str) and value["title"].strip():
        return {key: text for key, text in value.items() if key != "id"}
    raise ValueError(f"an item in {field} needs an id or a title: {_quoted(value)}")


def _id(value: Any, field: str) -> str:
    if type(value) is int or (type(value) is str and value):
        return str(value)
    raise ValueError(f"{field} holds {_quoted(value)}; an id is a string or a whole number")


def _seconds(value: Any) -> float:
    """Cut to the microsecond, so that an event at the same moment never rounds to before it."""
    text = str(value).strip()
    try:
        if type(value) in (int, float) or text.removeprefix("-").replace(".", "", 1).isdecimal():
            epoch = Decimal(text)
            while epoch.is_finite() and abs(epoch) >= LATEST_SECONDS:
                epoch /= 1000
            return int(epoch * 10**6) / 10**6
        moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, ArithmeticError):
        raise ValueError(
            f"time holds {_quoted(value)}; write ISO 8601, as in 2024-05-01T09:30:00Z, or an epoch"
        ) from None


def _popularity(value: Any) -> int | None:
    if value is None:
        return None
    if type(value) in (int, float) and 0 <= value < 2**53 and value == int(value):
        return int(value)
    raise ValueError(f"target_popularity must be a count, not {_quoted(value)}")


def _quoted(value: Any) -> str:
    return json.dumps(value)[:60]


def _digest(value: Any) -> bytes:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).digest()
