"""From what was read to a filled bundle."""

from pathlib import Path

from nextrank.bundle import Manifest
from nextrank.bundle.writing import BundleWriter, new_bundle
from nextrank.data.options import EventOptions, ItemOptions, ReadOptions, Report
from nextrank.data.sources import read_sources
from nextrank.fitting.device import prepare_device
from nextrank.fitting.options import TrainOptions
from nextrank.schema.sources import Sources
from nextrank.text.encoder import DEFAULT_ENCODER, load_encoder
from nextrank.training import pipeline
from nextrank.training.dataset import build_dataset


def train(
    sources: Sources, options: TrainOptions, bundle: BundleWriter, report: Report
) -> Manifest:
    log, texts = sources.log, {item_id: item.text for item_id, item in sources.items.items()}
    dataset, events = build_dataset(log, texts, options.holdout), len(log.sequences.items)
    report(
        f"{len(log.user_ids):,} users, {len(log.item_ids):,} items and {events:,} events, of which "
        f"{events - len(dataset.test.visible.items):,} are held out."
    )
    device, encoder = str(prepare_device(options.device)), None
    if dataset.catalog.has_text.any() and options.encoder != "none":
        encoder = load_encoder(options.encoder or DEFAULT_ENCODER, device=device)
    return pipeline.train(dataset, options, encoder, bundle, report)


def train_from_files(
    events: Path,
    event_options: EventOptions,
    items: Path | None,
    item_options: ItemOptions,
    options: TrainOptions,
    out: Path,
    report: Report,
) -> Manifest:
    reading = ReadOptions(**vars(item_options) | vars(event_options))
    with new_bundle(out) as bundle:
        manifest = train(read_sources(events, items, (), reading, report), options, bundle, report)
        bundle.finish(manifest)
    return manifest
