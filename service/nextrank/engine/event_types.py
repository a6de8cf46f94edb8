"""Decides what a history's types mean to a backend, and which items they count against.

A backend that has not learned from returns or dislikes never sees one. An item that the user has
rejected goes last. An event of a type that training never saw counts as no purchase.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextrank.backends.base import Notice
from nextrank.engine.served import ServedBackend
from nextrank.numeric.arrays import Bools
from nextrank.schema.answers import ScoreType
from nextrank.schema.columns import Entries
from nextrank.schema.rejections import rejected_ids
from nextrank.schema.typed_history import UNTYPED, TypedHistory
from nextrank.text.messages import some_names

Values = NDArray[np.floating[Any]]


def read_types(
    served: ServedBackend, ids: Sequence[str], events: Entries, warnings: list[Notice]
) -> TypedHistory:
    if not (types := events.types):
        return UNTYPED
    backend, meanings = served.backend, served.resources.meanings
    known, learned = backend.traits.event_types, backend.learned_negatives
    present = {name: meanings.of(name) for name in set(types)}
    liked = {m.name for m in present.values() if m.name and not m.negative}
    unseen = sorted(liked.difference(known)) if known else []
    stand_in = meanings.browsing[0] if meanings.browsing else None
    if unseen:
        how = f"as {stand_in!r}" if stand_in else "as interest, and as no purchase"
        message = (
            f"Training never saw these event types, so they count {how}: {some_names(unseen)}. "
            f"{served.name} knows {some_names(known)}."
        )
        warnings.append(Notice("unknown_event_type", message))
    spelt = {
        name: m.name if m.name in known else learned.get(m.negative) if m.negative else stand_in
        for name, m in present.items()
    } | {None: None}
    found = UNTYPED
    if known:
        is_as_sent = all(name == spelling for name, spelling in spelt.items())
        found = TypedHistory(types if is_as_sent else list(map(spelt.__getitem__, types)))
    if unseen and not stand_in and backend.reads_repeats:
        had = {
            key for key, name in zip(ids, types, strict=True) if present[name].name not in unseen
        }
        found = found._replace(glanced=set(ids) - had)
    if negative := {name for name, m in present.items() if m.negative}:
        found = found._replace(is_liked=_not_among(types, negative))
        if unlearned := {name for name in negative if present[name].negative not in learned}:
            found = found._replace(is_read=_not_among(types, unlearned))
        forgiven = backend.forgiven_negatives
        if lasting := {name for name in negative if present[name].negative not in forgiven}:
            found = found._replace(rejected=rejected_ids(ids, events, present, lasting))
    return found


def held_back(
    values: Values, ids: Sequence[str], history: TypedHistory, had: Sequence[str], kind: ScoreType
) -> Values:
    """Return the scores with glanced items not above the best new one, and rejected ones last."""
    values, total = values.astype(np.float64), values.sum()
    is_glanced, is_rejected = (
        ~_not_among(ids, each) for each in (history.glanced, history.rejected)
    )
    if is_glanced.any() and (is_new := _not_among(ids, set(had))).any():
        values[is_glanced] = np.minimum(values[is_glanced], values[is_new].max())
    if is_rejected.any() and not is_rejected.all():
        own, lowest = values[is_rejected], values[~is_rejected].min()
        if kind.endswith("probability") and lowest > 0:
            values[is_rejected] = own * min(lowest / 2 / max(own.max(), 1e-300), 1)
        else:
            values[is_rejected] = own - max(own.max() - lowest + (1 if lowest else 1e-9), 0)
    return (
        values * (total / values.sum())
        if kind == "choice_probability" and values.sum() > 0
        else values
    )


def _not_among(values: Sequence[str | None], others: Collection[str | None]) -> Bools:
    return ~np.frombuffer(bytes(map(others.__contains__, values)), np.bool_)
