"""Finds the attributes and signals that the old model read and the new one would not."""

from collections.abc import Iterator

import numpy as np

from nextrank.bundle import Bundle, Manifest
from nextrank.features.encoding import stored_attributes, text_attributes
from nextrank.features.layout import Layout
from nextrank.schema.sources import Sources
from nextrank.training.gate.collapse import LARGEST_LOSS
from nextrank.training.options import TrainOptions

SIGNALS = {
    "reads_text": "the items' text",
    "reads_times": "the times of a user's events",
    "reads_counters": "trends",
}


def lost_attributes(sources: Sources, options: TrainOptions, old: Bundle) -> Iterator[str]:
    """Name each attribute that is still wanted, and that most of the items no longer have."""
    if old.manifest.fusion is None:
        return
    read = Layout.model_validate(old.manifest.fusion).attributes.names
    names = [name for name in options.attributes if name in read]
    before = stored_attributes(old.items, names)[:-1]  # the last record stands for unknown items
    now = [{**text_attributes(item.text), **item.attributes} for item in sources.items.values()]
    for name in names:
        had = np.mean([name in each for each in before])
        has = np.mean([name in each for each in now] or [False])
        if has < (1 - LARGEST_LOSS) * had:
            yield (
                f"The attribute {name!r} is lost: {had:.0%} of the items had it, and {has:.0%} "
                "have. To do without it, give --attributes with the others, or with none."
            )


def lost_user_attributes(sources: Sources, options: TrainOptions, old: Bundle) -> Iterator[str]:
    for name in (old.manifest.fusion or {}).get("user_attributes", ()):
        if name in options.user_attributes and not any(name in u for u in sources.users.values()):
            yield f"No user has {name!r} any more. Give --users, or --user-attributes without it."


def lost_signals(new: Manifest, old: Manifest, options: TrainOptions) -> Iterator[str]:
    if new.fusion is None or old.fusion is None or options.recipe != old.recipe:
        return  # only a flag can have changed the models or the recipe
    for field, signal in SIGNALS.items():
        if old.fusion.get(field) and not new.fusion.get(field):
            yield f"The old model reads {signal}, and the new one cannot."


def lost_with_cases(new: Manifest, old: Manifest, options: TrainOptions) -> Iterator[str]:
    """Name what the old model learned from the user's cases, which this run seems to lack."""
    if new.fusion is None or old.fusion is None:
        return
    layout = Layout.model_validate(new.fusion)
    read = {*layout.attributes.names, *layout.context.names}
    lost = [repr(name) for name in old.inputs_from_cases() if name not in read]
    if lost:
        yield f"The old model reads {', '.join(lost)}, which no case has now. Give --cases."
    was_read = _learned_order(Layout.model_validate(old.fusion))
    if options.reads_order and was_read and not _learned_order(layout):
        yield (
            "The old model reads your retriever's order, and too few cases teach that now. Give "
            "--cases, or --no-reads-order."
        )


def _learned_order(layout: Layout) -> bool:
    return "retriever.log" in layout.adapted.get("rerank", layout.features)


def unproven_attributes(options: TrainOptions, old: Bundle) -> list[str]:
    """Return the attributes whose earlier values nobody knows, as the old catalog lacks them."""
    known = {*old.items.attribute_names, "categories", "main_category"}
    return [name for name in options.attributes if name not in known]
