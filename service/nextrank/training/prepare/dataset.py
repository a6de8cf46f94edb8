"""Puts events, items and cases on one numbering, and sets the held-out part aside."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextrank.errors import ConfigError, DataError
from nextrank.schema.attribute_history import AttributeHistory
from nextrank.schema.cases import Case
from nextrank.schema.catalog import Catalog
from nextrank.schema.event_types import TypeMeanings, is_return
from nextrank.schema.events import EventLog
from nextrank.schema.items import Attributes
from nextrank.schema.sequences import Events, distinct
from nextrank.schema.sources import Sources
from nextrank.schema.stored_items import StoredItems
from nextrank.training.options import Holdout, TrainOptions
from nextrank.training.prepare.split import Stage, cut_before_newest, split_at, split_last, without

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Dataset:
    """A dataset numbers items with training events first, then the catalog's, then held-out ones.

    The last kind is not in `catalog`, so nothing in a bundle's models depends on held-out events.
    """

    log: EventLog  # as it was read
    people: list[str]  # the key of each user in `test`, once visitors are joined to theirs
    user_attributes: Mapping[str, Attributes]  # by key, as they were read
    meanings: TypeMeanings
    has_catalog: bool
    item_ids: list[str]
    trained_items: int
    catalog: Catalog
    target_types: tuple[str, ...]  # empty if every type is a target
    holdout: Holdout
    test: Stage
    cases: Sequence[Case]  # oldest first
    held_out_cases: Sequence[Case]
    attribute_history: AttributeHistory
    fingerprint: str

    @cached_property
    def cases_with_targets(self) -> list[Case]:
        """Return the cases to learn from: those that have targets and say what was asked."""
        return [case for case in self.cases if case.targets and case.kind]

    def learned_log(self) -> EventLog:
        """Return the log without what is held out, and without the logins since."""
        visible, whole = self.test.visible, self.test.whole
        if len(visible.items) == len(whole.items):
            return self.log
        kept = ~self.test.is_hidden
        if whole.places is not None:
            kept[whole.places] = kept.copy()
        log = self.log.only(kept, self.test.cut or np.inf)
        ends = dict(zip(self.people, self.test.ends().tolist(), strict=True)) if log.logins else {}
        logins = [each for each in log.logins if each.time < ends.get(each.user_id, np.inf)]
        return replace(log, logins=logins)


def build_dataset(sources: Sources, options: TrainOptions, first: Sequence[str] = ()) -> Dataset:
    """Number and split the data. Items in `first` keep their rows, for a network that has them."""
    log, holdout = sources.log, holdout_of(sources, options)
    target_types = target_types_of(log, options)
    meanings = TypeMeanings(log.type_names, target_types, options.named_negatives)
    people, events = log.by_person()
    if log.queries and events.places is None:  # an event's query is found by its place
        events = replace(events, places=np.arange(len(events.items)))
    is_negative = np.array([bool(meanings.of(name).negative) for name in (*log.type_names, "")])
    if is_negative.any():
        events = replace(events, is_negative=is_negative[events.types])
    test = _hold_out(events, log.type_names, holdout, target_types)
    if not len(test.visible.positive.items):
        raise DataError("Every event is a return or a dislike, so there is nothing to learn from.")
    cases, held_out_cases = _divide(_in_order(sources.cases, test.whole), holdout, test)

    with_events = (log.item_ids[item] for item in distinct(test.visible.positive.items))
    trained = list(dict.fromkeys([*first, *with_events]))
    # An id that some caller once sent does not thereby become an item to recommend.
    listed = {name for case in cases if not case.is_logged for name in case.ids()}
    if events.is_negative is not None:
        listed |= {log.item_ids[item] for item in distinct(test.visible.items)}
    stored = trained + sorted((sources.items.keys() | listed) - set(trained))
    item_ids = stored + sorted(set(log.item_ids) - set(stored))
    rows = {item_id: row for row, item_id in enumerate(item_ids)}
    renumbered = np.array([rows[item_id] for item_id in log.item_ids])
    visible, whole = (replace(e, items=renumbered[e.items]) for e in (test.visible, test.whole))
    catalog = Catalog(StoredItems.pack(stored, sources.items, sources.listed))

    digest = hashlib.sha256("\n".join(log.user_ids + item_ids).encode())
    type_codes = whole.types.astype(np.int64)
    for array in (whole.offsets, whole.items, whole.times, type_codes, catalog.stored.lines):
        digest.update(array.data)
    return Dataset(
        log,
        people,
        sources.users,
        meanings,
        sources.listed is not None,
        item_ids,
        len(trained),
        catalog,
        target_types,
        holdout,
        replace(test, visible=visible, whole=whole),
        cases,
        held_out_cases,
        sources.attribute_history,
        digest.hexdigest()[:16],
    )


def holdout_of(sources: Sources, options: TrainOptions) -> Holdout:
    return options.holdout or ("none" if sources.cases else "last")


def target_types_of(log: EventLog, options: TrainOptions) -> tuple[str, ...]:
    """Return the types to predict, or nothing if that is all of them."""
    named = tuple(filter(None, log.type_names))
    meanings = TypeMeanings(named, options.target_types, options.named_negatives)
    if both := [name for name in options.target_types if meanings.of(name).negative]:
        raise ConfigError(f"{both[0]!r} is in both --target-types and --negative-types.")
    chosen = tuple(meanings.of(name).name or name for name in options.target_types) or tuple(
        name for name in named if not (is_return(name) or meanings.of(name).negative)
    )
    if named and not chosen:
        return ("",)  # only the events without a type
    return () if set(chosen) == set(named) else chosen


def _hold_out(
    events: Events, type_names: Sequence[str], holdout: Holdout, target_types: tuple[str, ...]
) -> Stage:
    """Split off the held-out events. The targets are each user's first held-out basket."""
    wanted = np.array(
        [not (name and target_types) or name in target_types for name in (*type_names, "")]
    )
    if holdout == "none":
        return without(events, np.zeros(len(events.items), np.bool_), wanted)
    if holdout == "last":
        return split_last(events, wanted)
    if not events.timed:
        raise DataError("--holdout time needs a time column. Name one with --time-column.")
    return split_at(events, cut_before_newest(events, HELD_OUT_SHARE), wanted).first_of_each_user()


def _in_order(cases: Sequence[Case], events: Events) -> Sequence[Case]:
    """Sort the cases oldest first, after any without a time, if the events have times."""
    if not events.timed:
        return cases
    return sorted(cases, key=lambda case: -np.inf if case.time is None else case.time)


def _divide(
    cases: Sequence[Case], holdout: Holdout, test: Stage
) -> tuple[Sequence[Case], Sequence[Case]]:
    if not cases or holdout == "none":
        return cases, ()
    if test.cut is None or any(case.time is None for case in cases):
        raise ConfigError(
            "With --cases, --holdout can be `none`, or `time` if every case has a `time`. Without "
            "the flag, the last cases judge the model before it learns from them too."
        )
    earlier = sum((case.time or 0) < test.cut for case in cases)
    if not earlier:
        raise DataError(
            "--holdout time leaves no case to learn from: all are among the newest events."
        )
    return cases[:earlier], cases[earlier:]
