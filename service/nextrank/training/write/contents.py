"""Writes what a bundle holds, whether its networks were just trained or carried over."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from nextrank.bundle.manifest import DataRecord
from nextrank.bundle.users import ALL_EVENTS, USERS, write_users
from nextrank.bundle.writing import BundleWriter
from nextrank.models.popularity import PopularityModel
from nextrank.numeric.arrays import Arrays
from nextrank.schema.events import EventLog
from nextrank.training.evaluate.cases import own_case_line
from nextrank.training.prepare.choices import ChoiceStream
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.dataset import Dataset
from nextrank.training.prepare.replay import Feed, Timeline


def popularity(dataset: Dataset) -> PopularityModel:
    counts = np.bincount(dataset.test.visible.positive.items, minlength=dataset.trained_items)
    return PopularityModel({"items": counts.astype(np.float32)[:, None]})


def counters(dataset: Dataset, corpus: Corpus) -> Arrays:
    """Return the counters as of the last event that is not held out."""
    timeline = Timeline.of(corpus, dataset.test.visible, dataset.test.target_types, dataset.cases)
    activity, events = Feed(corpus, timeline).before(np.inf), dataset.test.visible
    times = np.nan_to_num(events.times if events.own_times is None else events.own_times)
    meanings = [dataset.meanings.of(name) for name in (*dataset.log.type_names, "")]
    for counter, by_type in (
        (activity.purchases, [each.is_purchase for each in meanings]),
        (activity.negatives, [each.negative is not None for each in meanings]),
    ):
        chosen = np.array(by_type)[events.types]
        counter.add(events.items[chosen], times[chosen])
    return activity.arrays() | ChoiceStream.of(corpus, events, dataset.cases).counted()


def write_contents(
    dataset: Dataset, corpus: Corpus, arrays: Mapping[str, Arrays], bundle: BundleWriter
) -> None:
    """Write the items, the users and each set of `arrays`, with what retraining will need."""
    log, text, learned = dataset.log, corpus.text, dataset.learned_log()
    bundle.items(dataset.catalog.stored)
    bundle.arrays(
        "text", {"terms": text.terms, "embeddings": text.embeddings, "letters": text.letters}
    )
    if log.amounts is not None:
        lines = corpus.mean_lines(dataset.test.visible)
        bundle.arrays("money", {"usual_lines": lines})
    for name, named in arrays.items():
        bundle.arrays(name, named)
    write_users(bundle.folder / USERS, learned, dataset.user_attributes)
    if learned is not log:
        write_users(bundle.folder / USERS / ALL_EVENTS, log, dataset.user_attributes)
    # Logged cases stay in the live state, whose retention decides how long they are kept.
    if own := [c for c in (*dataset.cases, *dataset.held_out_cases) if not c.is_logged]:
        bundle.own_cases(map(own_case_line, own))
    if dataset.attribute_history:
        bundle.attribute_history(dataset.attribute_history)


def describe_data(dataset: Dataset) -> dict[str, Any]:
    """Return the manifest's fields that follow from the data alone."""
    learned = dataset.test.visible
    sent = learned.times if learned.own_times is None else learned.own_times
    times = [sent.max(), *(case.time or 0 for case in dataset.cases)]
    return {
        "holdout": dataset.holdout,
        "has_catalog": dataset.has_catalog,
        "fingerprint": dataset.fingerprint,
        "trained_at": time.time(),
        "learned_until": float(max(times)) if learned.timed else None,
        "data": data_record(dataset.log),
    }


def data_record(log: EventLog) -> DataRecord:
    counts = np.bincount(log.types) if log.types is not None else np.arange(0)
    return DataRecord(
        events=len(log.sequences.items),
        users=len(log.user_ids),
        items=len(log.item_ids),
        first_time=None if log.times is None else log.times.min(),
        last_time=None if log.times is None else log.times.max(),
        types={name: int(n) for name, n in zip(log.type_names, counts, strict=False) if name},
    )
