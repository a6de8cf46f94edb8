"""A case as the bench replays it, with the hashes that stored results know it by."""

import hashlib
from dataclasses import dataclass
from typing import Any

import orjson

from nextrank.data.case_lines import SentItem, id_in, parse_line, quoted
from nextrank.data.columns import listed


@dataclass(slots=True, kw_only=True)
class Case:
    line: int
    user_id: str  # empty for an anonymous user
    key: str  # unique in its file, whatever the order of the lines
    time: float | None  # seconds since 1970
    history: list[SentItem] | None  # None: the user's events strictly before `time`
    retrieved: list[SentItem]  # best first, each id once
    targets: list[str]  # those retrieved come first, in the retriever's order
    retriever_ranks: list[int]  # of the targets that were retrieved, from 1
    shown: list[str] | None
    context: dict[str, Any] | None
    subject: dict[str, Any]  # those of `item_id`, `cart` and `query` that it has
    target_popularity: int | None
    from_recommend: bool  # `/recommend` found its candidates
    simple: bool  # it has a history and one `target`
    question: str  # a hash of the history and the targets, equal across retrievers
    digest: bytes  # of all that can reach a request


def parse_case(record: Any, number: int, needs_list: bool) -> Case:
    """Read a line as `train` does, and raise ValueError if it is bad or cannot be replayed."""
    if not needs_list and isinstance(record, dict) and "candidates" not in record:
        record = {"retrieved": []} | record
    line = parse_line(record)
    user_id, time, history, retrieved = line.user_id or "", line.time, line.history, line.retrieved
    retrieved = [item for item in retrieved if id_in(item) not in line.cart]  # none comes back
    # A user under another name must not pass for an anonymous one.
    if "user_id" not in record and any("user" in name.lower() for name in record):
        raise ValueError(f"no user_id among {listed(list(record))}.")
    if history is None and not user_id:
        history = []
    if history is None and time is None:
        raise ValueError("no history, and no time before which to take the user's events.")
    wanted, shown, context = set(line.targets), line.shown, line.context
    ranks = {name: rank for rank, name in enumerate(map(id_in, retrieved), 1) if name in wanted}
    # Stored results hold these hashes, so those of a simple case must never change.
    chosen = next(iter(wanted)) if len(wanted) == 1 else sorted(wanted)
    about = {"item_id": line.item_id, "cart": line.cart, "query": line.query}
    subject = {name: value for name, value in about.items() if value}
    more = [part for part in (time, shown, context, subject or None) if part is not None]
    past = time if history is None else [id_in(item) for item in history]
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
        subject=subject,
        target_popularity=_popularity(record.get("target_popularity")),
        from_recommend=record.get("retriever") == "nextrank",
        simple=history is not None and len(wanted) == 1 and "targets" not in record,
        question=_digest([past, chosen, *filter(None, [subject])]).hex()[:12],
        digest=_digest([user_id, history, chosen, retrieved, *more]),
    )


def _popularity(value: Any) -> int | None:
    if value is None:
        return None
    if type(value) in (int, float) and 0 <= value < 2**53 and value == int(value):
        return int(value)
    raise ValueError(f"target_popularity must be a count, not {quoted(value)}")


def _digest(value: Any) -> bytes:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).digest()
