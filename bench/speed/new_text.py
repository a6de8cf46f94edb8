"""`semantic` over HTTP on 200 items it has never seen, beside sentence-transformers in process.

    python bench/speed/new_text.py --items FILE

Both embed the same strings with the same model on all cores. Each round uses other items.
"""

import argparse
from itertools import cycle
from pathlib import Path

import harness
import numpy as np
from sentence_transformers import SentenceTransformer

from nextrank.data.items import read_items
from nextrank.text.encoder import DEFAULT_ENCODER, sentence

HISTORY, K = 10, 200


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()

    items, rng = list(read_items(options.items).items()), np.random.default_rng(0)
    requests, sentences = [], []
    for _ in range(options.rounds + 1):
        chosen = [items[i] for i in rng.choice(len(items), HISTORY + K, replace=False)]
        inline = [{"id": item_id, **text._asdict()} for item_id, text in chosen]
        requests.append({"history": inline[:HISTORY], "candidates": inline[HISTORY:]})
        sentences.append([sentence(text) for _, text in chosen])

    model, upcoming = SentenceTransformer(DEFAULT_ENCODER, device="cpu"), cycle(sentences)
    with harness.nextrank("--backends", "semantic", env={"NEXTRANK_DEVICE": "cpu"}) as service:
        calls = {
            "plain": lambda: model.encode(next(upcoming)),
            "semantic": service.caller(harness.encode(requests, cache=False)),
        }
        harness.print_ratios(harness.interleave(calls, options.rounds, warm_up=1), "semantic")


if __name__ == "__main__":
    main()
