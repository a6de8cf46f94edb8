"""Trains the chosen models, scores them on held-out events and fills a bundle."""

from dataclasses import asdict
from typing import Any

import numpy as np

from nextrank.arrays import Arrays
from nextrank.bundle.manifest import EncoderRecord, Manifest
from nextrank.bundle.writing import BundleWriter
from nextrank.data.options import Report
from nextrank.fitting.device import prepare_device
from nextrank.fitting.job import Job
from nextrank.fitting.options import TrainOptions
from nextrank.fitting.retrieval import Retriever
from nextrank.fitting.split import validation_stage
from nextrank.models.dcnv2.model import DCNv2Model
from nextrank.models.dcnv2.train import train_dcnv2
from nextrank.models.fusion.model import FusionRanker
from nextrank.models.fusion.train import train_fusion
from nextrank.models.id_model import DotProductModel, IdModel
from nextrank.models.lightgcn.model import LightGCNModel
from nextrank.models.lightgcn.train import train_lightgcn
from nextrank.models.popularity.model import PopularityModel
from nextrank.models.sasrec.model import SASRecModel
from nextrank.models.sasrec.train import train_sasrec
from nextrank.text.encoder import Encoder
from nextrank.training.dataset import Dataset, repeat_rate
from nextrank.training.evaluation import Scorer, cases, rerank_quality
from nextrank.training.fusion_signals import RowSignals
from nextrank.training.text import text_arrays

REPEATS_KEPT_FROM = 0.02
WANTED_VALIDATION_TARGETS = 8000
FEWEST_VALIDATION_TARGETS = 100


def train(
    dataset: Dataset,
    options: TrainOptions,
    encoder: Encoder | None,
    bundle: BundleWriter,
    report: Report,
) -> Manifest:
    job = prepare_job(dataset, options, encoder, report)
    bundle.items(dataset.catalog)
    bundle.arrays("text", {"terms": job.terms, "embeddings": job.embeddings})
    models, scorers = _train_models(job, bundle)
    if "lightgcn" in models:
        bundle.ids("users", dataset.user_ids)
    return Manifest(
        name=bundle.name,
        recipe=options.recipe,
        holdout=options.holdout,
        repeats="mask" if job.mask_seen else "keep",
        fingerprint=dataset.fingerprint,
        models=list(scorers),
        encoder=encoder and EncoderRecord(name=encoder.name, revision=encoder.revision),
        settings=asdict(options),
        metrics=_write_and_score_cases(dataset, job, models, scorers, bundle),
    )


def prepare_job(
    dataset: Dataset, options: TrainOptions, encoder: Encoder | None, report: Report
) -> Job:
    device, events = prepare_device(options.device), dataset.test.visible
    wanted = WANTED_VALIDATION_TARGETS if options.recipe == "tuned" else 0
    validation = validation_stage(events, wanted)
    rate = repeat_rate(events)
    repeats = options.repeats or ("keep" if rate >= REPEATS_KEPT_FROM else "mask")
    report(f"{rate:.1%} of events repeat an item of their user. Using --repeats {repeats}.")
    if len(validation) < FEWEST_VALIDATION_TARGETS:
        report(
            f"This log is too small to learn much from: it leaves {len(validation)} events to "
            f"validate on, and {FEWEST_VALIDATION_TARGETS} are the least that tell anything. The "
            "bundle will serve, but do not expect it to beat the `semantic` backend."
        )
    text = text_arrays(dataset.catalog, encoder)
    embeddings, terms, items = text["embeddings"], text["terms"], dataset.trained_items
    return Job(options, validation, items, embeddings, terms, repeats == "mask", device)


def _train_models(job: Job, bundle: BundleWriter) -> tuple[dict[str, IdModel], dict[str, Scorer]]:
    chosen, events = job.options.chosen_models(), job.validation.whole
    counts = np.bincount(events.items, minlength=job.items).astype(np.float32)
    models: dict[str, IdModel] = {"popularity": PopularityModel({"items": counts[:, None]})}
    fusion: dict[str, Scorer] = {}
    if "sasrec" in chosen:
        validated, final = map(SASRecModel, train_sasrec(job))
        models["sasrec"] = final
        if "fusion" in chosen:
            fusion["fusion"] = _add_fusion(job, train_fusion(job, validated), final, bundle)
    if "dcnv2" in chosen:
        models["dcnv2"] = DCNv2Model(train_dcnv2(job))
    if "lightgcn" in chosen:
        models["lightgcn"] = LightGCNModel(train_lightgcn(job))
    for name, model in models.items():
        bundle.arrays(name, model.weights)
    return models, {name: model.score for name, model in models.items()} | fusion


def _add_fusion(job: Job, weights: Arrays, sasrec: SASRecModel, bundle: BundleWriter) -> Scorer:
    """The ranker learned on signals without the validation events; it serves with them."""
    signals, ranker = RowSignals(job, job.validation.whole, sasrec), FusionRanker(weights)
    bundle.arrays("signals", signals.arrays)
    bundle.arrays("fusion", weights)
    return lambda history, candidates, user: ranker.logits(signals.features(history, candidates))


def _write_and_score_cases(
    dataset: Dataset,
    job: Job,
    models: dict[str, IdModel],
    scorers: dict[str, Scorer],
    bundle: BundleWriter,
) -> dict[str, Any]:
    stage = dataset.test.sample(job.options.case_users, job.options.seed)
    retrievers = {name: m for name, m in models.items() if isinstance(m, DotProductModel)}
    if len(retrievers) > 1:
        del retrievers["popularity"]
    metrics = {}
    for name, model in retrievers.items() if len(stage) else ():
        retrieved = Retriever.of(model, stage, job.mask_seen, job.device).top()
        bundle.cases(name, cases(dataset, stage, retrieved))
        metrics[name] = {"users": len(stage), "models": rerank_quality(scorers, stage, retrieved)}
    return metrics
