"""Puts events, items and cases on one numbering, and sets the held-out part aside."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextrank.errors import ConfigError, DataError
from nextrank.schema.attribute_history import AttributeHistory
from nextrank.schema.cases import Case
from nextrank.schema.catalog import Catalog, StoredItems
from nextrank.schema.event_types import is_return
from nextrank.schema.events import EventLog, Events
from nextrank.schema.sources import Sources
from nextrank.training.options import Holdout, TrainOptions
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.split import Stage, cut_before_newest, split_at, split_last, without
from nextrank.training.prepare.text import CatalogText

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Dataset:
    """A dataset numbers items with training events first, then the catalog's, then held-out ones.

    The last kind is not in `catalog`, so nothing in a bundle's models depends on held-out events.
    """

    log: EventLog  # as it was read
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

    def corpus(self, text: CatalogText) -> Corpus:
        users, types = self.log.user_ids, self.log.type_names
        return Corpus(self.catalog, text, self.item_ids, users, types, self.target_types)


def build_dataset(sources: Sources, options: TrainOptions, first: Sequence[str] = ()) -> Dataset:
    """Number and split the data. Items in `first` keep their rows, for a network that has them."""
    log, holdout = sources.log, holdout_of(sources, options)
    target_types = _target_types(log, options)
    test = _hold_out(log, holdout, target_types)
    cases, held_out_cases = _divide(_in_order(sources.cases, test.whole), holdout, test)

    with_events = (log.item_ids[item] for item in np.unique(test.visible.items))
    trained = list(dict.fromkeys([*first, *with_events]))
    # An id that some caller once sent does not thereby become an item to recommend.
    listed = {name for case in cases if not case.is_logged for name in case.ids()}
    stored = trained + sorted((sources.items.keys() | listed) - set(trained))
    item_ids = stored + sorted(set(log.item_ids) - set(stored))
    rows = {item_id: row for row, item_id in enumerate(item_ids)}
    renumbered = np.array([rows[item_id] for item_id in log.item_ids])
    visible, whole = (replace(e, items=renumbered[e.items]) for e in (test.visible, test.whole))
    catalog = Catalog(StoredItems.pack(stored, sources.items))

    digest = hashlib.sha256("\n".join(log.user_ids + item_ids).encode())
    for array in (whole.offsets, whole.items, whole.times, whole.types, catalog.stored.lines):
        digest.update(array.data)
    return Dataset(
        log,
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


def _target_types(log: EventLog, options: TrainOptions) -> tuple[str, ...]:
    named = tuple(filter(None, log.type_names))
    chosen = options.target_types or tuple(name for name in named if not is_return(name))
    return () if set(chosen) == set(named) else chosen


def _hold_out(log: EventLog, holdout: Holdout, target_types: tuple[str, ...]) -> Stage:
    """Split off the held-out events. The targets are each user's first held-out basket."""
    events = log.events
    wanted = np.array(
        [not (name and target_types) or name in target_types for name in (*log.type_names, "")]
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
