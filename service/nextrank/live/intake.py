"""Applies the rules of files to live events and profiles, and turns them into records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from time import time as now
from typing import NamedTuple

from nextrank.backends.resources import Resources
from nextrank.data.typed_values import as_its_column
from nextrank.live.doubts import Doubts
from nextrank.live.records import CLOCK_SKEW_S, attributes_record, event_record, login_records
from nextrank.live.stores.base import Record
from nextrank.schema.activity import HOUR
from nextrank.schema.columns import Entries
from nextrank.schema.items import MISSING, Attributes, Value
from nextrank.schema.people import MOST_VISITORS
from nextrank.schema.spelling import plain_name
from nextrank.schema.writes import Event, Profile, line_value, price_of, with_lines_added
from nextrank.text.messages import some_names


class Intake(NamedTuple):
    events: list[Record]
    others: list[Record]  # logins and attributes


def take_in(
    events: Sequence[Event],
    profiles: Sequence[Profile],
    resources: Resources,
    doubts: Doubts,
    undated: float | None = None,
) -> Intake:
    """Return the records. Events at the time `undated` came without one, and keep their order."""
    events = _as_files_have_them(events, resources, doubts)
    profiles = _as_training_read_them(profiles, resources, doubts)
    _check_times(events, doubts)
    keeps_order = sum(event.time == undated for event in events) > 1
    writes: list[Event | Profile] = [*events, *profiles]
    logins = {
        (each.key, each.anonymous_id, each.time): None for each in writes if each.anonymous_id
    }
    _check_links({login[:2] for login in logins}, doubts)
    return Intake(
        [event_record(event, keeps_order and event.time == undated) for event in events],
        [
            *(record for login in logins for record in login_records(*login)),
            *(attributes_record(profile) for profile in profiles if profile.attributes),
        ],
    )


def _as_files_have_them(
    events: Sequence[Event], resources: Resources, doubts: Doubts
) -> list[Event]:
    catalog, kinds = resources.catalog, Counter(event.type for event in events)
    meanings = {kind: resources.meanings.of(kind) for kind in kinds}
    if unseen := [kind or "" for kind, m in meanings.items() if m.is_unseen and not m.negative]:
        message = (
            f"Training never saw the types {some_names(unseen)}, so they count as no purchase "
            f"until a retrain. It saw {some_names(resources.meanings.known)}."
        )
        doubts.note("unknown_event_type", message, sum(kinds[kind] for kind in unseen))
    ids = {sent: catalog.id_of(sent) for sent in {event.item_id for event in events}}
    if any(kind != meanings[kind].name for kind in kinds) or any(k != v for k, v in ids.items()):
        events = [e._replace(item_id=ids[e.item_id], type=meanings[e.type].name) for e in events]
    bought = {m.name for m in meanings.values() if m.name and m.is_purchase}
    if not (bought or any(e.quantity is not None or e.value is not None for e in events)):
        return list(events)

    @cache
    def price(item_id: str) -> float | None:
        return price_of(catalog.items(Entries([item_id]), is_history=True).attributes(0))

    def with_value(event: Event) -> Event:
        if event.value is not None or not (event.quantity is not None or event.type in bought):
            return event
        value = line_value(event.type, event.quantity, price(event.item_id))
        return event if value is None else event._replace(value=value)

    return list(map(with_value, with_lines_added(events)))


def _as_training_read_them(
    profiles: Sequence[Profile], resources: Resources, doubts: Doubts
) -> Sequence[Profile]:
    """Give the attributes that `fusion` reads the spelling and the type that it learned."""
    layout = resources.bundle.manifest.fusion if resources.bundle else None
    if not (profiles and layout and layout.get("user_attributes")):
        return profiles
    spellings = {plain_name(name): name for name in layout["user_attributes"]}
    numeric = {*layout["user_attributes"]} & {*layout["context"]["numbers"]}

    def read(sent: Attributes) -> Iterator[tuple[str, Value]]:
        for name, value in sent.items():
            if (usual := spellings.get(plain_name(name), name)) not in sent:
                doubts.note("other_spelling", f"{name!r} is stored as the model's {usual!r}.")
                name = usual
            if name not in numeric or value == MISSING:
                yield name, value
                continue
            try:
                if (number := as_its_column(name, value, (int, float, bool))) is not None:
                    yield name, number
            except ValueError:
                message = f"A user's {name!r} was left out, since the model learned numbers there."
                doubts.note("unreadable_value", message)

    return [profile._replace(attributes=dict(read(profile.attributes))) for profile in profiles]


def _check_times(events: Sequence[Event], doubts: Doubts) -> None:
    present = now()
    if ahead := [event.time for event in events if event.time > present + CLOCK_SKEW_S]:
        hours = round((ahead[0] - present) / HOUR, 2)
        message = (
            f"An event is {hours:,.10g} hours ahead, and is not used until its time. "
            "A time without a zone is read as UTC."
        )
        doubts.note("future_event", message, len(ahead))


def _check_links(pairs: set[tuple[str, str | None]], doubts: Doubts) -> None:
    for side, others in enumerate(("visitors", "users")):
        counts = Counter(pair[side] for pair in pairs).values()
        message = (
            f"One id is linked to over {MOST_VISITORS} {others}, so it may be a placeholder. Users "
            f"are never merged, and a ranking reads a user's latest {MOST_VISITORS} visitors."
        )
        doubts.note("many_links", message, sum(n for n in counts if n > MOST_VISITORS))
