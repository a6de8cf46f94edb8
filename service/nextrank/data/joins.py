"""How the items and the cases meet the events."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain

from nextrank.data.columns import quoted
from nextrank.errors import DataError
from nextrank.schema.cases import Case
from nextrank.schema.events import EventLog
from nextrank.schema.ids import ids_of_key, key_of_ids
from nextrank.schema.items import Attributes, ItemData
from nextrank.text.messages import counted

KINDS = {bool: "boolean", int: "number", float: "number", str: "string", tuple: "list"}


def show_time(seconds: float) -> str:
    try:
        return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"
    except OverflowError:
        return str(seconds)


def join_items(log: EventLog, items: Mapping[str, ItemData]) -> Iterator[str]:
    if items.keys().isdisjoint(log.item_ids):
        raise DataError(
            f"No item of the events file is in the items file: one has ids such as "
            f"{log.item_ids[0]!r}, the other such as {next(iter(items))!r}. Name the right columns "
            "with --item-column and --id-column, or check that a spreadsheet has not dropped "
            "leading zeros."
        )
    if absent := [item_id for item_id in log.item_ids if item_id not in items]:
        yield (
            f"The items file lacks {len(absent):,} of the events' {len(log.item_ids):,} items, "
            f"such as {quoted(absent[0])}. Those are known by their id alone, and /recommend "
            "leaves them out."
        )


def join_cases(
    log: EventLog, items: Mapping[str, ItemData], cases: Sequence[Case]
) -> Iterator[str]:
    def share(count: int) -> str:
        return f"{count:,} of {counted(len(cases), 'case')}"

    users = {*log.user_ids, *(key for login in log.logins for key in login[::2])}
    from_events = [case for case in cases if case.history is None]
    keys = (key_of_ids(case.user_id, case.anonymous_id) for case in from_events)
    if strangers := [key for key in keys if key not in users]:
        yield (
            f"No events for the user of {share(len(strangers))}, such as {_shown(strangers[0])}; "
            f"the events have users such as {_shown(log.user_ids[0])}."
        )
    offered = {item for case in cases for item in case.ids()}
    if unknown := offered.difference(log.item_ids, items):
        yield (
            f"{len(unknown):,} of the cases' {counted(len(offered), 'item')} are in neither the "
            f"events nor the items, such as {quoted(min(unknown))}; the events have items such "
            f"as {quoted(log.item_ids[0])}."
        )
    if untimed := sum(case.time is None for case in from_events):
        yield f"No history and no time in {share(untimed)}, so no event is known to precede them."
    times = [case.time for case in cases if case.time is not None]
    if log.times is None:
        if from_events:
            yield f"No history in {share(len(from_events))}, and the events have no times to go by."
    elif times:
        first, last = float(log.times.min()), float(log.times.max())
        span = f"which run from {show_time(first)} to {show_time(last)}"
        if early := sum(time < first for time in times):
            yield f"{share(early)} come before the events, {span}."
        if late := sum(time > last for time in times):
            yield f"{share(late)} come after the events, {span}."
    missed = sum(len(set(case.targets).difference(case.ids())) for case in cases)
    if missed:
        targets = counted(sum(len(case.targets) for case in cases), "target")
        yield f"{missed:,} of the cases' {targets} were not retrieved, so no order can find them."
    if idle := sum(not case.targets for case in cases):
        yield f"No target in {share(idle)}."
    if leaking := sum(map(_history_reaches_its_moment, cases)):
        yield f"The history of {share(leaking)} has events from the case's time on. Is that a leak?"
    mentions = (item for case in cases for item in chain(case.retrieved, case.history or ()))
    yield from _mixed("attribute", (m.attributes for m in mentions if not isinstance(m, str)))
    yield from _mixed("context", (case.context for case in cases))


def _shown(key: str | None) -> str:
    user_id, anonymous_id = ids_of_key(key)
    return quoted(user_id) if anonymous_id is None else f"the visitor {quoted(anonymous_id)}"


def _history_reaches_its_moment(case: Case) -> bool:
    times = (item.time for item in case.history or () if not isinstance(item, str))
    return case.time is not None and any(time is not None and time >= case.time for time in times)


def _mixed(what: str, records: Iterator[Attributes]) -> Iterator[str]:
    pairs = Counter((name, type(v)) for record in records for name, v in record.items())
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for (name, kind), count in pairs.items():
        kinds[name][KINDS[kind]] += count
    for name, counts in kinds.items():
        if len(counts) > 1:
            mix = ", ".join(counted(count, kind) for kind, count in counts.most_common())
            yield f"The cases' {what} {quoted(name)} has mixed types: {mix}."
