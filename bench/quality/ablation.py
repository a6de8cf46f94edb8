"""What each part of `fusion` is worth, on validation events alone.

    python bench/quality/ablation.py --events FILE --items FILE

Each user's last event is dropped before anything else, so the event that is scored here is the one
that `nextrank train` validates on. All variants rerank the same top 200 of an id-only SASRec.
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from nextrank.data.events import read_events
from nextrank.data.items import read_items
from nextrank.data.options import to_stderr
from nextrank.fitting.options import TrainOptions
from nextrank.fitting.retrieval import Retriever, ndcg_at_10
from nextrank.fitting.split import hold_out
from nextrank.models.fusion.model import FusionRanker
from nextrank.models.sasrec.model import SASRecModel
from nextrank.models.sasrec.train import train_sasrec
from nextrank.models.signals import FEATURES
from nextrank.text.encoder import DEFAULT_ENCODER, load_encoder
from nextrank.training import fusion
from nextrank.training.dataset import build_dataset
from nextrank.training.fusion_signals import RowSignals
from nextrank.training.pipeline import prepare_job

VARIANTS = {
    "fusion": {},
    "no refit": {"refit": False},
    "no text in SASRec": {"text": False},
    "5,000 lists": {"lists": 5000},
    "no taste or edges": {"hidden": ("taste", "words.first", "words.last")},
}


class Variants:
    def __init__(self, job):
        self.job = job
        self.sasrec = cache(self._sasrec)
        self.ranker = cache(self._ranker)

    def scorer(self, refit=True, text=True, lists=fusion.MOST_LISTS, hidden=()):
        events = self.job.validation.whole if refit else self.job.validation.visible
        signals = RowSignals(self.job, events, self.sasrec(text)[refit])
        ranker = self.ranker(text, lists, hidden)
        shown = shown_features(hidden)
        return lambda *case: ranker.logits(signals.features(*case) * shown)

    def _sasrec(self, text):
        """Before and after the refit."""
        job = self.job if text else replace(self.job, embeddings=0 * self.job.embeddings)
        return [SASRecModel(weights) for weights in train_sasrec(job)]

    def _ranker(self, text, lists, hidden):
        features, shown = RowSignals.features, shown_features(hidden)
        with (
            patch.object(fusion, "MOST_LISTS", lists),
            patch.object(RowSignals, "features", lambda *case: features(*case) * shown),
        ):
            return FusionRanker(fusion.train_fusion(self.job, self.sasrec(text)[0]))


def shown_features(hidden):
    return np.array([[not name.startswith(hidden)] for name in FEATURES])


def ndcg(score, lists):
    """One value per list of a history, candidates and a target."""
    ranks = []
    for history, candidates, target in lists:
        scores = score(history, candidates)
        ranks.append(np.sum(scores >= scores[candidates == target]))
    return ndcg_at_10(torch.tensor(ranks)).numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=Path, required=True)
    parser.add_argument("--items", type=Path, required=True)
    parser.add_argument("--users", type=int, default=12_000)
    options = parser.parse_args()

    log = read_events(options.events)
    log = replace(log, sequences=hold_out(log, "last").visible, times=None)
    dataset = build_dataset(log, read_items(options.items), "last")
    job = prepare_job(dataset, TrainOptions(), load_encoder(DEFAULT_ENCODER), to_stderr)
    variants, stage = Variants(job), dataset.test.sample(options.users, 0)
    retriever = variants.sasrec(False)[0]
    retrieved = Retriever.of(retriever, stage, job.mask_seen, job.device).top()
    every = zip(stage.histories(), retrieved, stage.targets, strict=True)
    lists = [(history, top, target) for history, top, target in every if target in top]

    scorers = {name: variants.scorer(**changes) for name, changes in VARIANTS.items()}
    scorers |= {"sasrec": variants.sasrec(True)[1].score, "the retriever": retriever.score}
    results = {name: ndcg(score, lists) for name, score in scorers.items()}
    print(f"{f'{len(lists)} users':<20}{'NDCG@10':>8}  difference, with its 95% interval")
    for name, values in results.items():
        gaps = values - results["fusion"]
        margin = 1.96 * gaps.std() / np.sqrt(len(gaps))
        print(f"{name:<20}{values.mean():8.4f}  {gaps.mean():+.4f} ± {margin:.4f}")


if __name__ == "__main__":
    main()
