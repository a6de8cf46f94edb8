"""Computes the features of every training list, with the code that serves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from nextrank.features import encoding
from nextrank.features.assembly import Assembler
from nextrank.fusion.model import FusionModel
from nextrank.numeric.arrays import Bools, Floats, Ints
from nextrank.schema.attribute_history import values_at
from nextrank.training.fit.fusion.conditions import Conditions, NewItems
from nextrank.training.fit.fusion.examples import Example
from nextrank.training.fit.job import Job
from nextrank.training.progress import progress

MOST_BYTES = 650 * 2**20
MOST_VERSIONS, ENOUGH_LISTS = 5, 125_000


@dataclass(frozen=True)
class Lists:
    """Holds all training lists in flat arrays: list n is the rows offsets[n]:offsets[n + 1]."""

    offsets: Ints
    examples: Ints  # the example that each list is a version of, ascending
    means: Floats  # [lists, features]
    features: NDArray[np.float16]  # [rows, features]
    is_target: Bools
    log_chances: Floats
    log_positions: Floats


def most_rows(model: FusionModel) -> int:
    return MOST_BYTES // (2 * len(model.signals.names))


def make_lists(
    job: Job,
    model: FusionModel,
    examples: Iterable[Example],
    sizes: Ints,
    conditions: Conditions,
    new_items: NewItems | None,
    most_versions: int | None = None,
) -> Lists:
    """Build the lists, under several conditions if room allows. `sizes` bound their lengths."""
    room = min(most_rows(model) // (int(sizes.sum()) + 1), ENOUGH_LISTS // (len(sizes) + 1))
    versions = (
        int(np.clip(room, 1, most_versions or MOST_VERSIONS)) if model.layout.reads_counters else 1
    )
    features = np.empty((sizes.sum() * versions, len(model.signals.names)), np.float16)
    labels = np.empty((3, len(features)), np.float32)
    offsets, numbers, means = [0], [], []
    assembler_at = _assemblers(job, model)
    with progress("fusion lists", len(sizes), "list") as bar:
        for number, example in enumerate(examples):
            bar.update()
            counted = example.is_target[example.log_chances < np.inf]
            if counted.all() or not counted.any():
                continue
            for moment, activity in conditions.draw(example.moment, versions):
                lineup = assembler_at(moment.time).lineup(moment, activity, job.corpus.text.rows)
                found, _ = model.rank(new_items.pose(lineup) if new_items else lineup)
                rows = slice(offsets[-1], offsets[-1] + len(lineup.rows))
                features[rows] = found.T
                labels[:, rows] = np.array(example[1:])[:, lineup.places]
                offsets.append(rows.stop)
                numbers.append(number)
                means.append(found.mean(axis=1))
    is_target, log_chances, log_positions = labels[:, : offsets[-1]]
    return Lists(
        np.array(offsets),
        np.array(numbers, np.int64),
        np.array(means, np.float32),
        features[: offsets[-1]],
        is_target > 0,
        log_chances,
        log_positions,
    )


def _assemblers(job: Job, model: FusionModel) -> Callable[[float], Assembler]:
    """Return a function from a time to an assembler that has the attributes of that time."""
    history, rows = job.attribute_history, job.corpus.catalog.rows
    ends = np.array([*(former.until for former in history), np.inf])

    @lru_cache(1)
    def of_period(end: float) -> Assembler:
        former = {rows[key]: each for key, each in values_at(history, end).items() if key in rows}
        then = encoding.Encoded(model.tables["numbers"].copy(), model.tables["labels"].copy())
        encoding.overwrite(then, model.layout.attributes, former)
        return Assembler(model.layout, model.tables | then._asdict())

    return lambda time: of_period(ends[ends.searchsorted(0 if np.isnan(time) else time)])
