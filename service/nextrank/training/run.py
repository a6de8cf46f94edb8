"""Runs `train` once: reads the files, trains with or without the gate, and finishes the bundle.

Heavy libraries are imported late, so that a bad flag or file is reported without waiting for them.
"""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nextrank.data.options import ReadOptions, check_values, names_in
from nextrank.training.flags import Training, given_options, reading_as_before, settings_of
from nextrank.training.options import TrainOptions

if TYPE_CHECKING:
    from nextrank.bundle import Bundle, Manifest
    from nextrank.bundle.writing import BundleWriter


def run(training: Training) -> "Manifest":
    check_values(training)
    given_options(training)

    from nextrank.bundle import Bundle
    from nextrank.bundle.manifest import MANIFEST
    from nextrank.bundle.writing import new_bundle

    with new_bundle(Path(training.out)) as bundle:
        follows = training.gate and (bundle.destination / MANIFEST).is_file()
        return fill(bundle, training, Bundle(bundle.destination) if follows else None)


def fill(
    bundle: "BundleWriter", training: Training, old: "Bundle | None", is_own_export: bool = False
) -> "Manifest":
    """Read the files and train, using the settings of `old` wherever none is given."""
    from nextrank.data.sources import (
        attributes_named,
        read_sources,
        target_types_named,
        user_attributes_named,
    )
    from nextrank.fusion.compiling import start_compiling

    options, report = TrainOptions() if old is None else settings_of(old.manifest), training.report
    if old:
        training = reading_as_before(training, options, old.manifest)
    options = replace(options, **given_options(training))
    if "fusion" in options.chosen_models():
        start_compiling()
    files = training.events, training.items, training.cases
    sources = read_sources(*files, training, report, options.attributes, training.users)
    if names_in(training.attributes):
        options = replace(options, attributes=attributes_named(training.attributes, sources.items))
    if names_in(training.user_attributes):
        names = user_attributes_named(training.user_attributes, sources.users)
        options = replace(options, user_attributes=names)
    if names_in(training.target_types):
        types = target_types_named(training.target_types, sources.log)
        options = replace(options, target_types=types)

    from nextrank.training.gate.training import GatedTraining
    from nextrank.training.pipeline import train
    from nextrank.training.prepare.changes import with_attribute_history

    if old:
        learned = {*options.attributes, *old.manifest.missing_attributes}
        sources = with_attribute_history(sources, old, learned)
    if training.gate:
        manifest = GatedTraining(sources, options, bundle, old, report, is_own_export).run()
    else:
        manifest = train(sources, options, bundle, report, old)
    reading = {field.name: getattr(training, field.name) for field in fields(ReadOptions)}
    manifest.settings |= {"reading": reading}
    bundle.finish(manifest)
    return manifest
