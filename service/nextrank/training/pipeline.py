"""Turns the loaded data into a bundle: it splits, fits, evaluates and writes."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from nextrank.bundle import Bundle
from nextrank.bundle.manifest import EncoderRecord, Manifest
from nextrank.bundle.writing import BundleWriter
from nextrank.data.options import Report
from nextrank.fusion.compiling import start_compiling
from nextrank.models.dcnv2 import DCNv2Model
from nextrank.models.id_model import IdModel
from nextrank.models.lightgcn import LightGCNModel
from nextrank.models.sasrec import SASRecModel
from nextrank.schema.cases import Case
from nextrank.schema.sources import Sources
from nextrank.text.encoder import DEFAULT_ENCODER, Encoder, load_encoder
from nextrank.training import notes
from nextrank.training.evaluate.judging import Judge
from nextrank.training.fit.dcnv2 import train_dcnv2
from nextrank.training.fit.device import prepare_device
from nextrank.training.fit.fusion.train import Trained, train_fusion
from nextrank.training.fit.job import Job
from nextrank.training.fit.lightgcn import train_lightgcn
from nextrank.training.fit.sasrec import train_sasrec
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.dataset import Dataset, build_dataset
from nextrank.training.prepare.text import CatalogText
from nextrank.training.prepare.validation import validation_stage
from nextrank.training.write import contents

REPEATS_KEPT_FROM = 0.02
TRIAL_SHARE, MOST_TRIAL_CASES = 0.12, 5000


def train(
    sources: Sources,
    options: TrainOptions,
    bundle: BundleWriter,
    report: Report,
    earlier: Bundle | None = None,
) -> Manifest:
    """Train every model afresh. An `earlier` bundle only lends its item embeddings."""
    dataset = build_dataset(sources, options)
    options = replace(options, holdout=dataset.holdout)
    notes.on_dataset(dataset, report)
    job, encoder = prepare_job(dataset, options, earlier)
    notes.on_job(job, report)

    trial_cases = () if dataset.held_out_cases else _newest_own_lists(job.cases)
    models, fusion = _fit(job, {"popularity": contents.popularity(dataset)}, trial_cases, report)
    counters = contents.counters(dataset, job.corpus)
    if fusion:
        notes.on_fusion(fusion, report)

    judge, served = Judge(dataset, job, bundle), fusion.final if fusion else None
    if dataset.held_out_cases:
        metrics = judge.on_cases(dataset.held_out_cases, models, served)
    elif trial_cases:
        trial = fusion.trial if fusion else None
        metrics = judge.on_cases(trial_cases, {"sasrec": trial.sasrec} if trial else {}, trial)
    else:
        metrics = judge.on_events(models, served, job.corpus.activity(counters))

    arrays = {"activity": counters} | {name: model.weights for name, model in models.items()}
    if served:
        arrays |= {"signals": served.tables, "fusion": served.weights}
    contents.write_contents(dataset, job.corpus, arrays, bundle)
    if "lightgcn" in models:
        bundle.ids("users", dataset.people)
    manifest = _manifest(dataset, job, models, fusion, bundle.name)
    if encoder:
        manifest.encoder = EncoderRecord(name=encoder.name, revision=encoder.revision)
    manifest.metrics = metrics
    manifest.pages = judge.on_pages(fusion, job.corpus.activity(counters)) if fusion else []
    return manifest


def prepare_job(
    dataset: Dataset, options: TrainOptions, earlier: Bundle | None = None
) -> tuple[Job, Encoder | None]:
    device, encoder = prepare_device(options.device), None
    if dataset.catalog.stored.has_text.any() and options.encoder != "none":
        encoder = load_encoder(options.encoder or DEFAULT_ENCODER, device=str(device))
    rare = dataset.test.visible.positive.repeat_rate < REPEATS_KEPT_FROM
    job = Job(
        options,
        validation_stage(dataset, options),
        Corpus(
            dataset, CatalogText(dataset.catalog.stored, encoder, earlier), options.user_attributes
        ),
        dataset.cases_with_targets,
        dataset.cases,
        dataset.attribute_history,
        dataset.trained_items,
        options.repeats == "mask" if options.repeats else rare,
        device,
    )
    return job, encoder


def _newest_own_lists(cases: Sequence[Case]) -> Sequence[Case]:
    """Return the newest `rerank` cases, on which `fusion` is compared with their retriever."""
    lists = [case for case in cases if case.kind == "rerank"]
    return lists[len(lists) - min(int(len(lists) * TRIAL_SHARE), MOST_TRIAL_CASES) :]


def _fit(
    job: Job, models: dict[str, IdModel], trial_cases: Sequence[Case], report: Report
) -> tuple[dict[str, IdModel], Trained | None]:
    chosen, fusion = job.options.chosen_models(), None
    beneath = replace(job, validation=job.validation.for_learning())
    if "sasrec" in chosen:
        validated, final = map(SASRecModel, train_sasrec(beneath))
        models["sasrec"] = final
        if "fusion" in chosen:
            if (compiler := start_compiling()) and compiler.poll() is None:
                report("Waiting for the compiler, which `fusion` needs.")
                compiler.wait()
            fusion = train_fusion(job, validated, final, trial_cases)
    if "dcnv2" in chosen:
        models["dcnv2"] = DCNv2Model(train_dcnv2(beneath))
    if "lightgcn" in chosen:
        models["lightgcn"] = LightGCNModel(train_lightgcn(beneath))
    return models, fusion


def _manifest(
    dataset: Dataset, job: Job, models: dict[str, IdModel], fusion: Trained | None, name: str
) -> Manifest:
    options = job.options
    return Manifest(
        name=name,
        recipe=options.recipe,
        repeats="mask" if job.mask_seen else "keep",
        models=[*models, *(["fusion"] if fusion else [])],
        encoder=None,
        settings=asdict(options),
        metrics={},
        event_types=list(filter(None, dataset.log.type_names)),
        target_types=list(dataset.target_types),
        negative_types=options.named_negatives,
        only_these_types=options.only_these_types,
        fusion=fusion.final.layout.model_dump() if fusion else None,
        shapes={name: model.shape() for name, model in models.items()},
        case_inputs=fusion.inputs.from_own_cases if fusion else [],
        missing_attributes=fusion.inputs.missing if fusion else {},
        new_item_share=fusion.inputs.new_item_share if fusion else None,
        **contents.describe_data(dataset),
    )
