"""From an events file and an items file to a bundle on disk."""

from dataclasses import asdict
from pathlib import Path

from nextrank.bundle import Manifest
from nextrank.bundle.writing import new_bundle
from nextrank.data.events import read_events
from nextrank.data.items import read_items
from nextrank.data.options import EventOptions, Holdout, ItemOptions, Report
from nextrank.errors import DataError
from nextrank.fitting.options import TrainOptions
from nextrank.schema.events import EventLog
from nextrank.schema.items import ItemText
from nextrank.text.encoder import DEFAULT_ENCODER, load_encoder
from nextrank.training.dataset import Dataset, build_dataset


def train_from_files(
    events: Path,
    event_options: EventOptions,
    items: Path | None,
    item_options: ItemOptions,
    options: TrainOptions,
    out: Path,
    report: Report,
) -> Manifest:
    with new_bundle(out) as bundle:
        dataset = _join(
            read_events(events, event_options, report),
            read_items(items, item_options, report) if items else {},
            options.holdout,
            report,
        )
        # Imported late, so that a fault in a file is reported without waiting for torch.
        from nextrank.fitting.device import prepare_device
        from nextrank.training.pipeline import train

        device, encoder = str(prepare_device(options.device)), None
        if dataset.catalog.has_text.any() and options.encoder != "none":
            encoder = load_encoder(options.encoder or DEFAULT_ENCODER, device=device)

        manifest = train(dataset, options, encoder, bundle, report)
        manifest.settings |= {"events": asdict(event_options), "items": asdict(item_options)}
        bundle.finish(manifest)
    return manifest


def _join(log: EventLog, texts: dict[str, ItemText], holdout: Holdout, report: Report) -> Dataset:
    if texts and texts.keys().isdisjoint(log.item_ids):
        raise DataError(
            f"No item of the events file is in the items file: one has ids such as "
            f"{log.item_ids[0]!r}, the other such as {next(iter(texts))!r}. Name the right columns "
            "with --item-column and --id-column, or check that a spreadsheet has not dropped "
            "leading zeros."
        )
    dataset = build_dataset(log, texts, holdout)
    events = len(log.sequences.items)
    report(
        f"{len(log.user_ids):,} users, {len(log.item_ids):,} items and {events:,} events, of which "
        f"{events - len(dataset.test.visible.items):,} are held out."
    )
    without_text = sum(item_id not in texts or texts[item_id].is_blank for item_id in log.item_ids)
    if texts and without_text:
        report(f"{without_text:,} of those items have no text, and are known by their id alone.")
    return dataset
