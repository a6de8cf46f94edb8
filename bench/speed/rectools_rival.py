"""The RecTools side of beside_rectools.py, which runs this in RecTools' own environment.

Only its latency counts, and that does not depend on how well it has learned, so it trains for a few
steps. Then, for each line that it reads, it ranks 200 candidates and prints the seconds that took.
"""

import sys
import time
from contextlib import redirect_stdout
from itertools import cycle

import pandas as pd
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def brief_trainer():
    return Trainer(max_steps=5, logger=False, enable_checkpointing=False, enable_progress_bar=False)


def main():
    events = pd.read_csv(sys.argv[1], dtype=str, usecols=["user_id", "item_id"])
    events = events.assign(weight=1.0, datetime=pd.to_datetime(events.index, unit="s"))
    dataset = Dataset.construct(events)
    size = {"n_factors": 64, "n_blocks": 2, "n_heads": 2, "session_max_len": 50}
    model = SASRecModel(**size, loss="sampled_softmax", get_trainer_func=brief_trainer)
    with redirect_stdout(sys.stderr):
        model.fit(dataset)
        users = events["user_id"].unique()[:500]
        top = model.recommend(users, dataset, 200, True, on_unsupported_targets="ignore")

    lists = top.groupby("user_id")["item_id"].agg(list)
    for _, (user, candidates) in zip(sys.stdin, cycle(lists.items()), strict=False):
        started = time.perf_counter()
        model.recommend([user], dataset, 200, False, items_to_recommend=candidates)
        print(time.perf_counter() - started, flush=True)


if __name__ == "__main__":
    main()
