"""Tunes, trains and serves one rival of home_page.py, which runs this in RecTools' environment.

It prints its settings and training time. Then, for each case that it reads, it prints its ten items
and the seconds that they took.
"""

import json
import pickle
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from implicit.cpu.als import AlternatingLeastSquares
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from scipy import sparse

GAINS = 1 / np.log2(np.arange(2, 12))
DAY = 86400
TUNING_CASES = 600
CHECK_EVERY, PATIENCE, MOST_EPOCHS = 2, 2, 100


def ndcg(model, cases):
    gains = []
    for top, case in zip(model.recommend(cases), cases, strict=True):
        hits = np.isin(top, case["targets"])
        gains.append(GAINS[: len(top)] @ hits / GAINS[: len(case["targets"])].sum())
    return np.mean(gains)


class ALS:
    """Weighs a purchase less as it ages, and solves for each customer from their history."""

    def __init__(self, events, factors, regularization, alpha, half_life):
        self.half_life, users = half_life, pd.factorize(events["user_id"])[0]
        columns, self.ids = pd.factorize(events["item_id"])
        self.model = AlternatingLeastSquares(factors, regularization, num_threads=1, random_state=0)
        self.alpha, ages = alpha, events["time"].max() - events["time"].to_numpy()
        self.model.fit(self.confidences(users, columns, ages, users.max() + 1), False)

    def confidences(self, users, columns, ages, size):
        weights = 0.5 ** (ages / DAY / self.half_life)
        table = sparse.csr_matrix((weights, (users, columns)), (size, len(self.ids)), np.float32)
        table.data = 1 + self.alpha * table.data
        return table

    def recommend(self, cases):
        for case in cases:
            columns = self.ids.get_indexer([event["id"] for event in case["history"]])
            ages = case["time"] - np.array([event["time"] for event in case["history"]])
            known = columns >= 0
            row = self.confidences(0 * columns[known], columns[known], ages[known], 1)
            top, _ = self.model.recommend(
                0, row, filter_already_liked_items=False, recalculate_user=True
            )
            yield self.ids[top].tolist()

    @classmethod
    def trials(cls, events, cases):
        """Try each setting's values in turn, keeping the best so far for the others."""
        best = {"factors": 256, "regularization": 10, "alpha": 1, "half_life": 60}
        values = {
            "regularization": (3, 10, 30, 100),
            "alpha": (0.3, 1, 3, 10),
            "half_life": (30, 60, 120, 240),
            "factors": (128, 256, 512, 1024),
        }
        scores = {}
        for name, options in values.items():
            for value in options:
                settings = best | {name: value}
                if (key := tuple(settings.items())) not in scores:
                    scores[key] = ndcg(cls(events, **settings), cases)
                    yield scores[key], settings
            best = dict(max(scores, key=scores.get))


def quiet_trainer():
    return Trainer(
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


class SASRec:
    """Reads each customer's purchases in the order of the file, with a full softmax loss."""

    def __init__(self, events, epochs, **settings):
        torch.manual_seed(0)
        self.dataset = dataset_of(events)
        self.model = SASRecModel(
            n_heads=2, lr=0.005, batch_size=16, get_trainer_func=quiet_trainer, **settings
        )
        self.model.fit_partial(self.dataset, epochs, epochs)

    def recommend(self, cases):
        newest = self.model.data_preparator.session_max_len
        rows = [
            (number, event["id"])
            for number, case in enumerate(cases)
            for event in case["history"][-2 * newest :]  # some of these are unknown to the model
        ]
        histories = dataset_of(pd.DataFrame(rows, columns=["user_id", "item_id"]))
        found = self.model.recommend(
            range(len(cases)), histories, 10, False, on_unsupported_targets="ignore"
        )
        tops = found.groupby("user_id")["item_id"].agg(list)
        return [tops.get(number, []) for number in range(len(cases))]

    @classmethod
    def trials(cls, events, cases):
        """Train each shape until validation stops improving."""
        for length, blocks in ((50, 1), (100, 2)):
            settings = {"session_max_len": length, "n_blocks": blocks, "n_factors": 64}
            trained, scores = cls(events, CHECK_EVERY, **settings), []
            for epochs in range(CHECK_EVERY, MOST_EPOCHS + 1, CHECK_EVERY):
                scores.append(ndcg(trained, cases))
                yield scores[-1], settings | {"epochs": epochs}
                if len(scores) - 1 - np.argmax(scores) >= PATIENCE:
                    break
                trained.model.fit_partial(trained.dataset, CHECK_EVERY, CHECK_EVERY)


def dataset_of(events):
    order = pd.to_datetime(np.arange(len(events)), unit="s")
    return Dataset.construct(events[["user_id", "item_id"]].assign(weight=1.0, datetime=order))


def tuned(kind, folder):
    """Choose settings before the cut, and then learn all events with them."""
    events = pd.read_csv(folder / "past.csv", dtype={"user_id": str, "item_id": str})
    cases = json.loads((folder / "validation.json").read_text())
    earlier, trials = events[events["time"] < cases[0]["time"]], []
    for score, settings in kind.trials(earlier, cases[:: len(cases) // TUNING_CASES or 1]):
        print(f"{kind.__name__} {settings}: {score:.4f}", flush=True)
        trials.append((score, settings))
    _, settings = max(trials, key=lambda trial: trial[0])
    started, model = time.process_time(), kind(events, **settings)
    return model, {"seconds": time.process_time() - started, "settings": settings}


def main():
    name, folder = sys.argv[1], Path(sys.argv[2])
    if not (stored := folder / f"{name}.pickle").exists():
        with redirect_stdout(sys.stderr):
            stored.write_bytes(pickle.dumps(tuned({"als": ALS, "sasrec": SASRec}[name], folder)))
    model, record = pickle.loads(stored.read_bytes())
    print(json.dumps(record), flush=True)
    for case in map(json.loads, sys.stdin):
        started = time.perf_counter()
        [top] = model.recommend([case])
        print(json.dumps([top, time.perf_counter() - started]), flush=True)


if __name__ == "__main__":
    main()
