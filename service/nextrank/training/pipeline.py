"""From what was read to a bundle: split, fit, evaluate and write."""

import time
from dataclasses import asdict, replace

import numpy as np

from nextrank.bundle.manifest import DataRecord, EncoderRecord, Manifest
from nextrank.bundle.users import write_users
from nextrank.bundle.writing import BundleWriter
from nextrank.fitting.corpus import Corpus
from nextrank.fitting.device import prepare_device
from nextrank.fitting.job import Job
from nextrank.fitting.options import TrainOptions
from nextrank.fitting.replay import Feed, Timeline
from nextrank.fitting.text import CatalogText
from nextrank.models.dcnv2.model import DCNv2Model
from nextrank.models.dcnv2.train import train_dcnv2
from nextrank.models.fusion.train import Trained, train_fusion
from nextrank.models.id_model import IdModel
from nextrank.models.lightgcn.model import LightGCNModel
from nextrank.models.lightgcn.train import train_lightgcn
from nextrank.models.popularity.model import PopularityModel
from nextrank.models.sasrec.model import SASRecModel
from nextrank.models.sasrec.train import train_sasrec
from nextrank.schema.activity import Activity
from nextrank.schema.events import EventLog, Sequences
from nextrank.schema.sources import Sources
from nextrank.text.encoder import DEFAULT_ENCODER, Encoder, load_encoder
from nextrank.training import notes
from nextrank.training.dataset import Dataset, build_dataset
from nextrank.training.judging import Judge
from nextrank.training.validation import validation_stage

REPEATS_KEPT_FROM = 0.02
TRIAL_SHARE, MOST_TRIAL_CASES = 0.12, 5000


def train(
    sources: Sources, options: TrainOptions, bundle: BundleWriter, report: notes.Report
) -> Manifest:
    dataset = build_dataset(sources, options)
    options = replace(options, holdout=dataset.holdout)
    notes.on_dataset(dataset, report)
    job, encoder = prepare_job(dataset, options)
    notes.on_job(job, report)

    trial_cases = min(int(len(job.cases) * TRIAL_SHARE), MOST_TRIAL_CASES)
    models, fusion = _fit(job, 0 if dataset.held_out_cases else trial_cases)
    timeline = Timeline.of(job.corpus, job.validation.whole, dataset.test.target_types, job.cases)
    counters = Feed(job.corpus, timeline).before(np.inf).arrays()
    if fusion:
        notes.on_fusion(job, fusion, report)

    judge, served = Judge(dataset, job, bundle), fusion.final if fusion else None
    if dataset.held_out_cases:
        metrics = judge.on_cases(dataset.held_out_cases, models, served)
    elif job.cases:
        before = {"sasrec": fusion.trial.sasrec} if fusion else {}
        newest = job.cases[len(job.cases) - trial_cases :]
        metrics = judge.on_cases(newest, before, fusion.trial if fusion else None)
    else:
        frozen = Activity(counters, dataset.catalog.stored.ids, dataset.target_types)
        metrics = judge.on_events(models, served, frozen)

    bundle.arrays("activity", counters)
    _write(dataset, job, models, fusion, bundle)
    manifest = _manifest(dataset, job, models, fusion, bundle.name)
    if encoder:
        manifest.encoder = EncoderRecord(name=encoder.name, revision=encoder.revision)
    manifest.metrics = metrics
    return manifest


def prepare_job(dataset: Dataset, options: TrainOptions) -> tuple[Job, Encoder | None]:
    device, encoder, log = prepare_device(options.device), None, dataset.log
    if dataset.catalog.stored.has_text.any() and options.encoder != "none":
        encoder = load_encoder(options.encoder or DEFAULT_ENCODER, device=str(device))
    text = CatalogText(dataset.catalog.stored, encoder)
    corpus = Corpus(
        dataset.catalog, text, dataset.item_ids, log.user_ids, log.type_names, dataset.target_types
    )
    rare = dataset.test.visible.repeat_rate < REPEATS_KEPT_FROM
    mask_seen = options.repeats == "mask" if options.repeats else rare
    validation = validation_stage(dataset, options)
    job = Job(options, validation, corpus, dataset.cases, dataset.trained_items, mask_seen, device)
    return job, encoder


def _fit(job: Job, trial_cases: int) -> tuple[dict[str, IdModel], Trained | None]:
    chosen, events, fusion = job.options.chosen_models(), job.validation.whole, None
    counts = np.bincount(events.items, minlength=job.items).astype(np.float32)
    models: dict[str, IdModel] = {"popularity": PopularityModel({"items": counts[:, None]})}
    if "sasrec" in chosen:
        validated, final = map(SASRecModel, train_sasrec(job))
        models["sasrec"] = final
        if "fusion" in chosen:
            fusion = train_fusion(job, validated, final, trial_cases)
    if "dcnv2" in chosen:
        models["dcnv2"] = DCNv2Model(train_dcnv2(job))
    if "lightgcn" in chosen:
        models["lightgcn"] = LightGCNModel(train_lightgcn(job))
    return models, fusion


def _write(
    dataset: Dataset,
    job: Job,
    models: dict[str, IdModel],
    fusion: Trained | None,
    bundle: BundleWriter,
) -> None:
    log, text, learned = dataset.log, job.corpus.text, job.validation.whole
    bundle.items(dataset.catalog.stored)
    bundle.arrays("text", {"terms": text.terms, "embeddings": text.embeddings})
    for name, model in models.items():
        bundle.arrays(name, model.weights)
    if "lightgcn" in models:
        bundle.ids("users", log.user_ids)
    if fusion:
        bundle.arrays("signals", fusion.final.tables)
        bundle.arrays("fusion", fusion.final.weights)
    histories = replace(
        log,
        item_ids=dataset.item_ids[: dataset.trained_items],
        sequences=Sequences(learned.offsets, learned.items),
        times=None if log.times is None else learned.times,
        types=None if log.types is None else learned.types,
    )
    write_users(bundle.folder / "users", histories)


def _manifest(
    dataset: Dataset, job: Job, models: dict[str, IdModel], fusion: Trained | None, name: str
) -> Manifest:
    options, learned = job.options, job.validation.whole
    times = [learned.times.max(), *(case.time or 0 for case in job.cases)]
    return Manifest(
        name=name,
        recipe=options.recipe,
        holdout=dataset.holdout,
        repeats="mask" if job.mask_seen else "keep",
        fingerprint=dataset.fingerprint,
        models=[*models, *(["fusion"] if fusion else [])],
        encoder=None,
        settings=asdict(options),
        metrics={},
        event_types=list(filter(None, dataset.log.type_names)),
        target_types=list(dataset.target_types),
        only_these_types=options.only_these_types,
        fusion=fusion.final.layout.model_dump() if fusion else None,
        shapes={name: model.shape() for name, model in models.items()},
        trained_at=time.time(),
        learned_until=float(max(times)) if learned.timed else None,
        data=data_record(dataset.log),
        missing_attributes=fusion.inputs.missing if fusion else {},
        new_item_share=fusion.inputs.new_item_share if fusion else None,
    )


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
