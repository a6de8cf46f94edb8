"""Turns the lines of a cases file into the cases that training and `batch` work on."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from nextrank.data.case_lines import SentItem, case_records, id_in, parse_line
from nextrank.data.options import Report, Source, to_stderr
from nextrank.errors import DataError
from nextrank.schema.cases import Case
from nextrank.schema.event_types import type_by_sign
from nextrank.schema.ids import read_order_id
from nextrank.schema.items import NO_ATTRIBUTES, ItemText, Mention, Value
from nextrank.schema.subject import RetrievedBy, Subject
from nextrank.schema.times import read_time
from nextrank.schema.values import read_attributes, read_number, read_value
from nextrank.text.cleaning import clean_item, strings_in
from nextrank.text.messages import counted

_NO_TEXT = ItemText()
_NOT_ATTRIBUTES = frozenset({"id", "item_id", *ItemText._fields})
_DETAILS = ("quantity", "value", "order_id")
_NOT_IN_HISTORY = _NOT_ATTRIBUTES | {"time", "type", *_DETAILS}
_RETRIEVERS: dict[str, RetrievedBy | None] = {"nextrank": "nextrank", "unknown": None}
_SHARED = 100_000  # how many distinct items, spelt out, are remembered


def read_cases(sources: Source | Sequence[Source], report: Report = to_stderr) -> list[Case]:
    parser = CaseParser()
    cases = []
    for place, record in case_records(sources):
        try:
            cases.append(parser.parse(record, place))
        except DataError:
            # The service accepted that request, and nobody can mend its log.
            if not (isinstance(record, dict) and record.get("logged") is True):
                raise
            parser.oddities["a logged ranking cannot be used, and is skipped"] += 1
    for oddity, count in parser.oddities.items():
        report(f"Cases: {counted(count, 'time')}, {oddity}.")
    return cases


class CaseParser:
    """Equal ids and items become one object, since lists repeat them many times over."""

    def __init__(self) -> None:
        self.oddities: Counter[str] = Counter()
        self._mentions: dict[str, Mention] = {}

    def parse(self, record: Any, place: str) -> Case:
        try:
            return self._case(record)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{place}: {error}") from None

    def _case(self, record: Any) -> Case:
        line = parse_line(record)
        if line.repeats:
            self.oddities["an id is twice in retrieved, and keeps its first place"] += 1
        return Case(
            line.user_id,
            line.time,
            None if line.history is None else self._items(line.history, in_history=True),
            self._items(line.retrieved, in_history=False),
            line.targets,
            line.shown,
            _interned(line.context or {}),
            Subject(line.item_id, line.cart, line.query),
            _RETRIEVERS.get(str(record.get("retriever")), "caller"),
            scenario if isinstance(scenario := record.get("scenario"), str) else None,
            line.pinned or (),
            # Nothing is learned from a case without a target, and most logged ones have none.
            _columns(record.get("attributes"), len(line.retrieved)) if line.targets else {},
            record.get("logged") is True,
            line.anonymous_id,
        )

    def _items(self, items: list[SentItem], in_history: bool) -> list[str | Mention]:
        return [item if isinstance(item, str) else self._item(item, in_history) for item in items]

    def _item(self, value: dict[str, Any], in_history: bool) -> Mention:
        item_id, score = value.get("id"), value.get("score")
        if len(value) == 2 and item_id and type(score) is float:
            # The usual candidate, and seldom the same one twice.
            attributes = {"score": score} if math.isfinite(score) else NO_ATTRIBUTES
            return Mention(sys.intern(item_id), _NO_TEXT, attributes)
        key = f"{in_history}{value}"
        if key not in self._mentions:
            if len(self._mentions) >= _SHARED:
                self._mentions.clear()
            self._mentions[key] = self._mention(value, in_history)
        return self._mentions[key]

    def _mention(self, fields: dict[str, Any], in_history: bool) -> Mention:
        text = _NO_TEXT
        if not fields.keys().isdisjoint(ItemText._fields):
            title, main, categories, about = (fields.get(name) for name in ItemText._fields)
            lists = (v if isinstance(v, str) else strings_in(v) for v in (categories, about))
            text = clean_item(" ".join(strings_in(title)), " ".join(strings_in(main)), *lists)
        own = _NOT_IN_HISTORY if in_history else _NOT_ATTRIBUTES
        attributes = _interned({key: v for key, v in fields.items() if key not in own})
        mention = Mention(id_in(fields), text, attributes or NO_ATTRIBUTES)
        if not in_history:
            return mention
        time, kind = read_time(fields.get("time")), fields.get("type")
        if time is None and fields.get("time") is not None:
            self.oddities["a time in a history cannot be read, and counts as absent"] += 1
        kind = sys.intern(kind) if isinstance(kind, str) and kind else None
        quantity, value = read_number(fields.get("quantity")), read_number(fields.get("value"))
        return mention._replace(
            time=time,
            type=type_by_sign(kind, quantity),
            quantity=quantity and abs(quantity),
            value=value and abs(value),
            order_id=read_order_id(fields.get("order_id")),
        )


def _columns(sent: Any, length: int) -> dict[str, list[Value | None]]:
    """Read `attributes`. A file's own field of that name, in another shape, is passed over."""
    named = sent.items() if isinstance(sent, dict) else ()
    return {
        sys.intern(name): list(map(read_value, values))
        for name, values in named
        if isinstance(values, list) and len(values) == length
    }


def _interned(fields: dict[str, Any]) -> dict[str, Any]:
    values = read_attributes(fields).items()
    return {sys.intern(key): sys.intern(v) if type(v) is str else v for key, v in values}
