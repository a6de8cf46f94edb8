"""What `nextrank inspect` prints."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import polars as pl

from nextrank.data.cautions import described
from nextrank.data.columns import listed, quoted
from nextrank.data.joins import KINDS, show_time
from nextrank.schema.cases import Case
from nextrank.schema.columns import QUANTITY, VALUE
from nextrank.schema.events import EventLog
from nextrank.schema.ids import VISITOR, is_visitor
from nextrank.schema.items import Attributes, ItemData
from nextrank.text.messages import counted

_SAMPLES = 5


def as_frame(log: EventLog, with_details: bool = False) -> pl.DataFrame:
    """Return the events as a table: each under its person, or `with_details` as it was sent."""
    keys, events = (log.user_ids, log.events) if with_details else log.by_person()
    types = pl.Series(log.type_names, dtype=pl.String).replace("", None)
    times = events.times if events.own_times is None else events.own_times
    frame = pl.select(
        user_id=pl.Series(keys).gather(events.users),
        item_id=pl.Series(log.item_ids).gather(events.items),
        time=None if log.times is None else pl.Series(times),
        type=None if log.types is None else types.gather(events.types),
    )
    key, visitor = pl.col("user_id"), pl.col("user_id").str.strip_prefix(VISITOR)
    if not with_details:
        return frame.with_columns(visitor)
    amounts = np.full((len(frame), 2), np.nan) if log.amounts is None else log.amounts
    frame = frame.with_columns(
        user_id=pl.when(~key.str.starts_with(VISITOR)).then(key),
        anonymous_id=pl.when(key.str.starts_with(VISITOR)).then(visitor),
        quantity=pl.Series(amounts[:, QUANTITY], nan_to_null=True),
        value=pl.Series(amounts[:, VALUE], nan_to_null=True),
        order_id=pl.Series(log.orders.at(slice(None)), dtype=pl.String) if log.orders else None,
        query=pl.Series(log.queries.at(slice(None)), dtype=pl.String) if log.queries else None,
    )
    logins = [(user, visitor.removeprefix(VISITOR), time) for visitor, time, user in log.logins]
    rows = pl.DataFrame(logins, ["user_id", "anonymous_id", "time"], orient="row")
    return pl.concat([frame, rows], how="diagonal_relaxed") if logins else frame


def describe_events(log: EventLog) -> Iterator[str]:
    keys, events = log.by_person()
    users, items, lengths, times = events.users, events.items, events.lengths, events.times
    counts = (len(keys), "user"), (len(log.item_ids), "item"), (len(items), "event")
    yield "Events: {}, {} and {}".format(*(counted(*count) for count in counts))
    if (visitors := sum(map(is_visitor, keys))) or log.logins:
        joined = len({login.visitor for login in log.logins})
        yield f"  visitors  {visitors:,} of those never logged in; {joined:,} are joined to users"
    yield f"  per user  {np.median(lengths):g} at the median, {lengths.max():,} at most"
    if log.times is None:
        yield "  time      none: each user's rows are taken as oldest first"
    else:
        first, last = float(log.times.min()), float(log.times.max())
        days = counted(round((last - first) / 86_400), "day")
        yield f"  time      {show_time(first)} to {show_time(last)} UTC, {days}"
        together = (users[1:] == users[:-1]) & (times[1:] == times[:-1])
        in_baskets = np.append(together, False) | np.append(False, together)
        yield f"  baskets   {in_baskets.mean():.1%} of events share user and time with another"
    repeats = 1 - pl.Series(users << 32 | items).n_unique() / len(items)
    yield f"  repeats   {repeats:.1%} of events are of an item that their user already had"
    if log.types is not None:
        types = Counter(dict(zip(log.type_names, np.bincount(log.types).tolist(), strict=True)))
        shown = (f"{quoted(name) if name else 'none'} {n:,}" for name, n in types.most_common(20))
        yield f"  types     {', '.join(shown)}" + ", ..." * (len(types) > 20)
    if log.amounts is not None:
        quantities, values = (~np.isnan(log.amounts)).mean(axis=0)
        yield f"  amounts   {quantities:.1%} of events have a quantity, and {values:.1%} a value"
    for name, texts in (("orders", log.orders), ("queries", log.queries)):
        if texts:
            yield f"  {name:10}{len(texts.names):,}, on {np.mean(texts.codes >= 0):.1%} of events"
    for number, at in enumerate(np.unique(np.linspace(0, len(items) - 1, _SAMPLES).astype(int))):
        row = [described(keys[users[at]]), f"item {quoted(log.item_ids[items[at]])}"]
        row += [] if log.times is None else [show_time(times[at])]
        row += [] if log.types is None else [quoted(log.type_names[events.types[at]])]
        yield f"  {'' if number else 'sample':10}{'  '.join(row)}"


def describe_items(items: Mapping[str, ItemData], log: EventLog | None) -> Iterator[str]:
    titled = sum(bool(item.text.title) for item in items.values())
    yield f"Items: {counted(len(items), 'item')}, {titled:,} with a title"
    if log:
        known = np.array([item_id in items for item_id in log.item_ids])
        share = known[log.sequences.items].mean()
        yield f"  join      {known.sum():,} of the events' items, with {share:.1%} of the events"
    filled = Counter((n, KINDS[type(v)]) for i in items.values() for n, v in i.attributes.items())
    for (name, kind), count in filled.items():
        yield f"  attribute {quoted(name)}: a {kind}, on {count / len(items):.0%} of the items"
    for number, (item_id, (text, attributes)) in enumerate(islice(items.items(), _SAMPLES)):
        row = [quoted(item_id), quoted(text.title)]
        row += [f"in {listed(text.categories[:3])}"] * bool(text.categories)
        row += [f"{name}={value!r:.30}" for name, value in islice(attributes.items(), 3)]
        yield f"  {'' if number else 'sample':10}{'  '.join(row)}"


def describe_users(users: Mapping[str, Attributes], log: EventLog | None) -> Iterator[str]:
    yield f"Users: {counted(len(users), 'user')} with attributes"
    if log:
        yield f"  join      {len(users.keys() & log.by_person()[0]):,} of them have events"
    filled = Counter((name, KINDS[type(v)]) for each in users.values() for name, v in each.items())
    for (name, kind), count in filled.items():
        yield f"  attribute {quoted(name)}: a {kind}, on {count / len(users):.0%} of the users"


def describe_cases(cases: Sequence[Case], log: EventLog | None) -> Iterator[str]:
    users = {case.user_id for case in cases} - {None}
    yield f"Cases: {counted(len(cases), 'case')} of {counted(len(users), 'user')}"
    length = np.median([len(case.retrieved) for case in cases])
    targets = np.mean([len(case.targets) for case in cases])
    yield f"  per case  {length:g} retrieved at the median, {targets:.1f} targets on average"
    if times := [case.time for case in cases if case.time is not None]:
        yield f"  time      {show_time(min(times))} to {show_time(max(times))} UTC"
    if log:
        yield f"  join      {len(users.intersection(log.user_ids)):,} of their users have events"
    inline = (item for case in cases for item in case.retrieved if not isinstance(item, str))
    if attributes := sorted({name for item in inline for name in item.attributes}):
        yield f"  inline    {listed(attributes)}"
    if context := sorted({name for case in cases for name in case.context}):
        yield f"  context   {listed(context)}"
