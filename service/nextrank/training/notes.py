"""This module words the messages that training reports to the user as it goes."""

from datetime import UTC, datetime

from nextrank.data.options import Report
from nextrank.fusion.model import FusionModel
from nextrank.schema.subject import KINDS
from nextrank.text.messages import counted
from nextrank.training.fit.fusion.new_items import FEWEST_LISTS
from nextrank.training.fit.fusion.train import Trained
from nextrank.training.fit.job import Job
from nextrank.training.prepare.dataset import Dataset
from nextrank.training.prepare.validation import FEWEST_BASKETS


def on_dataset(dataset: Dataset, report: Report) -> None:
    log, catalog = dataset.log, dataset.catalog
    events = len(log.sequences.items)
    report(
        f"{len(dataset.people):,} users, {len(log.item_ids):,} items and {events:,} events, of "
        f"which {events - len(dataset.test.visible.items):,} are held out."
    )
    has_text = catalog.stored.has_text
    without = sum(
        key not in catalog.rows or not has_text[catalog.rows[key]] for key in log.item_ids
    )
    if has_text.any() and without:
        report(f"{without:,} of those items have no text, and are known by their id alone.")
    if dataset.target_types:
        against = dataset.meanings.negatives
        others = [n for n in log.type_names if n and n not in (*dataset.target_types, *against)]
        report(
            f"Predicting {', '.join(dataset.target_types) or 'the events without a type'}."
            + f" Read only as history: {', '.join(others)}." * bool(others)
            + f" Counted against an item: {', '.join(against)}." * bool(against)
            + " --target-types and --negative-types change that."
        )
    if unlisted := int((~catalog.stored.is_listed).sum()):
        report(f"Not in the items file, and so never recommended: {counted(unlisted, 'item')}.")
    if unknown := sum(case.kind is None for case in dataset.cases):
        report(
            f"An earlier release logged {counted(unknown, 'ranking')} without saying what was "
            "asked. Those count as shown, and are not learned from."
        )


def on_job(job: Job, report: Report) -> None:
    stage, repeats = job.validation, "mask" if job.mask_seen else "keep"
    rate = stage.whole.positive.repeat_rate
    report(f"{rate:.1%} of events repeat an item of their user. Using --repeats {repeats}.")
    if stage.cut is not None and stage.whole.by_clock:
        day = datetime.fromtimestamp(stage.cut, UTC)
        report(f"Validating on what happened from {day:%Y-%m-%d %H:%M} UTC on.")
    if untimed := sum(case.time is None for case in job.cases):
        how = "will read" if stage.cut is None else "learns from those with"
        report(f"{untimed:,} cases have no `time`, so `fusion` {how} no times and no trends.")
    if job.options.reads_order and not any(case.kind == "rerank" for case in job.cases):
        report("No case is a list from your retriever, so `fusion` cannot learn to read its order.")
    if not job.cases and len(stage) < FEWEST_BASKETS:
        report(
            f"This log is too small to learn much from: it leaves {len(stage)} baskets to "
            f"validate on, and {FEWEST_BASKETS} are the least that tell anything. The "
            "bundle will serve, but do not expect it to beat the `semantic` backend."
        )


def on_fusion(fusion: Trained, report: Report) -> None:
    model, lists = fusion.final, f"{fusion.sampled_lists:,} lists sampled from the events"
    if fusion.sampled_lists < FEWEST_LISTS:
        report(
            f"`fusion` has {lists} and needs {FEWEST_LISTS} to learn, so it is a fixed blend of: "
            f"{', '.join(_signals(model))}."
        )
    else:
        report(f"`fusion` learned from {lists}, with these signals: {', '.join(_signals(model))}.")
    for kind, count in fusion.page_lists.items():
        report(f"It learned {KINDS[kind]} from {count:,} more lists.")
    for negative in sorted(set(model.layout.negative_types.values())):
        if negative in model.layout.forgiven_negatives:
            report(
                f"After a {negative}, users usually take the item again, so it is not held back."
            )
        else:
            what = "sent back in full" if negative == "return" else "disliked"
            report(f"An item that a user has {what} goes last for them, until they take it again.")
    for kind, count in fusion.cases.items():
        cases = f"{counted(count, 'case')} of {KINDS[kind]}"
        if count < FEWEST_LISTS:
            report(f"It did not learn from {cases}, as that takes {FEWEST_LISTS} with a target.")
        else:
            more = [name for name in _signals(model.for_kind(kind)) if name not in _signals(model)]
            added = f", which add these signals: {', '.join(more)}" if more else ""
            report(f"It also learned from {cases}{added}.")


def _signals(model: FusionModel) -> list[str]:
    signals = dict.fromkeys(model.signals.signal_of[name] for name in model.inputs)
    if not model.layout.negative_types:
        signals.pop("return_rate", None)  # it waits for live returns
    return [name for name in signals if name in model.signals.meanings]
