"""What training tells the user along the way."""

from collections.abc import Callable
from datetime import UTC, datetime

from nextrank.fitting.job import Job
from nextrank.models.fusion.new_items import FEWEST_LISTS
from nextrank.models.fusion.train import Trained
from nextrank.training.dataset import Dataset
from nextrank.training.validation import FEWEST_BASKETS

Report = Callable[[str], None]


def on_dataset(dataset: Dataset, report: Report) -> None:
    log, catalog = dataset.log, dataset.catalog
    events = len(log.sequences.items)
    report(
        f"{len(log.user_ids):,} users, {len(log.item_ids):,} items and {events:,} events, of which "
        f"{events - len(dataset.test.visible.items):,} are held out."
    )
    has_text = catalog.stored.has_text
    without = sum(
        key not in catalog.rows or not has_text[catalog.rows[key]] for key in log.item_ids
    )
    if has_text.any() and without:
        report(f"{without:,} of those items have no text, and are known by their id alone.")
    if dataset.target_types:
        others = [name for name in log.type_names if name and name not in dataset.target_types]
        report(
            f"Predicting {', '.join(dataset.target_types)}. Read only as history: "
            f"{', '.join(others)}. --target-types changes that."
        )
    if dataset.cases and (untimed := sum(case.time is None for case in dataset.cases)):
        report(f"{untimed:,} cases have no `time`, so `fusion` will read no times and no trends.")


def on_job(job: Job, report: Report) -> None:
    stage, repeats = job.validation, "mask" if job.mask_seen else "keep"
    rate = stage.whole.repeat_rate
    report(f"{rate:.1%} of events repeat an item of their user. Using --repeats {repeats}.")
    if stage.cut is not None and stage.whole.by_clock:
        day = datetime.fromtimestamp(stage.cut, UTC)
        report(f"Validating on what happened from {day:%Y-%m-%d %H:%M} UTC on.")
    if not job.cases and len(stage) < FEWEST_BASKETS:
        report(
            f"This log is too small to learn much from: it leaves {len(stage)} baskets to "
            f"validate on, and {FEWEST_BASKETS} are the least that tell anything. The "
            "bundle will serve, but do not expect it to beat the `semantic` backend."
        )


def on_fusion(job: Job, fusion: Trained, report: Report) -> None:
    model = fusion.final
    signals = dict.fromkeys(model.signals.signal_of[name] for name in model.layout.features)
    named = ", ".join(name for name in signals if name in model.signals.meanings)
    source = f"of your {len(job.cases):,} cases" if job.cases else "lists sampled from the events"
    if not fusion.learned:
        report(
            f"`fusion` has {fusion.lists} {source} to learn from and needs more than "
            f"{FEWEST_LISTS}, so it is a fixed blend of: {named}."
        )
    else:
        report(f"`fusion` learned from {fusion.lists:,} {source}, with these signals: {named}.")
