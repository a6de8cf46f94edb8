"""Times `pointwise` beside the paper's way: a separate prompt per candidate, in batches of 16.

    python bench/speed/pointwise.py --model HuggingFaceTB/SmolLM2-135M-Instruct \\
        --items items.jsonl.gz --cases cases.jsonl.gz --k 20 --users 2
    python bench/speed/pointwise.py --k 20 50 100 200

Without `--model` nothing is downloaded: the weights are random, in Qwen2.5-7B's shape. Without
`--items` the text is made up, about 100 tokens an item. Both sides run on the same weights and
threads, and are timed from text to scores. The prefix cache is off.
"""

import argparse
import asyncio
import copy
import gzip
import json
import random
import string
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast, Qwen2Config

from nextrank.backends.base import Query
from nextrank.backends.llm.in_process import choose_dtype, worker_key
from nextrank.backends.llm.model import LabelModel
from nextrank.backends.llm.pointwise import Pointwise, PointwiseSettings
from nextrank.backends.llm.worker import Worker, leave_a_core_free
from nextrank.backends.resources import Resources
from nextrank.data.items import read_items
from nextrank.numeric.devices import choose_device
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemText, Mention
from nextrank.selftest.models import CHAT_TEMPLATE

BATCH, HISTORY = 16, 10
QWEN_7B = {
    "vocab_size": 152_064,
    "hidden_size": 3584,
    "intermediate_size": 18_944,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
}


def real_queries(items: Path, cases: Path) -> Iterator[Query]:
    """Users with ten history items, and of their items those with a title and a description."""
    catalog = Catalog(file=read_items(items))

    def full(ids):
        found = catalog.items(Entries(ids))
        return found.take([i.place for i in found if i.text.title and i.text.description])

    with (gzip.open if cases.suffix == ".gz" else open)(cases, "rt", encoding="utf-8") as lines:
        for case in map(json.loads, lines):
            if len(history := full(case["history"])) >= HISTORY:
                yield query(history[-HISTORY:], full(case["retrieved"]))


def made_up_queries() -> Iterator[Query]:
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=4)) for _ in range(500)]

    def item(number):
        title, category, description = (" ".join(rng.choices(words, k=k)) for k in (28, 12, 50))
        return Mention(str(number), ItemText(title, "", (category,), description))

    def items(count):
        return Catalog().items(Entries.of([*map(item, range(count))]))

    while True:
        yield query(items(HISTORY), items(200))


def random_network(folder: str, queries: list[Query], layers: int, device, dtype):
    """Leaves a config in the folder, and a tokenizer learnt from the queries' own text."""
    texts = [item.text for query in queries for item in (*query.history, *query.candidates)]
    corpus = [" ".join([text.title, *text.categories, text.description]) for text in texts]
    corpus += [f"{field.default} Title: | Categories: Description:" for field in _templates()]
    learner = ByteLevelBPETokenizer()
    markers = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    learner.train_from_iterator(corpus, 8000, 1, show_progress=False, special_tokens=markers)
    learner.save(f"{folder}/tokenizer.json")
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json")
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)
    config = Qwen2Config(num_hidden_layers=layers, **QWEN_7B)
    config.save_pretrained(folder)
    with device:
        return AutoModelForCausalLM.from_config(config, dtype=dtype)


def _templates():
    return [PointwiseSettings.model_fields[name] for name in ("system_template", "user_template")]


@torch.inference_mode()
def papers_way(network, tokenizer, prompts: list[str], digits: list[int]):
    """Only the last position gets logits, and no keys or values are kept."""
    scores = []
    for start in range(0, len(prompts), BATCH):
        batch = tokenizer(
            prompts[start : start + BATCH],
            add_special_tokens=False,
            padding=True,
            padding_side="left",
            return_tensors="pt",
        ).to(network.device)
        logits = network(
            batch.input_ids,
            attention_mask=batch.attention_mask,
            position_ids=(batch.attention_mask.cumsum(1) - 1).clamp(min=0),
            use_cache=False,
            logits_to_keep=1,
        ).logits
        scores += logits[:, -1, digits].float().softmax(1)[:, 1].tolist()
    return np.array(scores)


def timed(function, *arguments):
    """The result, and the wall and CPU seconds."""
    before = time.perf_counter(), time.process_time()
    result = function(*arguments)
    return result, np.subtract((time.perf_counter(), time.process_time()), before)


def compare(backend: Pointwise, network, tokenizer, queries: list[Query], sample=None) -> str:
    ours, theirs, gap = np.zeros(3), np.zeros(3), 0.0
    for query in queries:
        scores, seconds = timed(asyncio.run, backend.score(replace(query, explain=True)))
        ours += [*seconds, scores.usage.input_tokens]
        prompts, digits = scores.per_candidate["prompts"], list(backend.labels.values())
        expected, seconds = timed(papers_way, network, tokenizer, prompts[:sample], digits)
        lengths = [*map(len, tokenizer(prompts, add_special_tokens=False).input_ids)]
        theirs += [*seconds * sum(lengths) / sum(lengths[:sample]), sum(lengths)]
        gap = max(gap, np.abs(scores.values[:sample] - expected).max())
    cells = [
        f"{their:,.{digits}f} / {our:,.{digits}f} = {their / our:.2f}"
        for their, our, digits in zip(
            theirs / len(queries), ours / len(queries), (2, 2, 0), strict=True
        )
    ]
    return f"| {len(queries[0].candidates)} | {len(queries)} | {' | '.join(cells)} | {gap:.0e} |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model")
    parser.add_argument("--layers", type=int, default=28, help="of the random model")
    parser.add_argument("--items", type=Path)
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--k", type=int, nargs="+", default=[20])
    parser.add_argument("--users", type=int, default=3)
    parser.add_argument(
        "--sample", type=int, help="time the paper's way on this many prompts, and scale by tokens"
    )
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--chunk-tokens", type=int)
    arguments = parser.parse_args()
    if bool(arguments.items) != bool(arguments.cases):
        parser.error("--items and --cases go together")
    return arguments


def query(history, candidates):
    return Query(history, candidates, np.full(len(history), np.nan), cache=False)


def main(args: argparse.Namespace, folder: str) -> None:
    source = real_queries(args.items, args.cases) if args.items else made_up_queries()
    large = (query for query in islice(source, 10_000) if len(query.candidates) >= max(args.k))
    queries = list(islice(large, args.users))
    if not queries:
        raise SystemExit(f"No user has {max(args.k)} candidates with a title and a description.")

    leave_a_core_free()
    device = choose_device(args.device)
    dtype = choose_dtype(args.precision, device)
    if args.model:
        network = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype).to(device).eval()
    else:
        network = random_network(folder, queries, args.layers, device, dtype).eval()
    name = args.model or folder
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    twin = copy.deepcopy(network, {id(weight): weight for weight in network.parameters()})
    resources = Resources(device=str(device))
    resources.shared(worker_key(name, device, dtype), lambda: Worker(LabelModel(twin)))
    settings = {"model": name, "precision": args.precision, "chunk_tokens": args.chunk_tokens}
    backend = Pointwise(PointwiseSettings(**settings), resources)

    warm_up = replace(queries[0], history=queries[0].history[:1])
    compare(backend, network, tokenizer, [replace(warm_up, candidates=warm_up.candidates[:2])])
    model = args.model or f"random weights, {args.layers} layers of Qwen2.5-7B's shape"
    print(f"{model}; {device}, {dtype}, {torch.get_num_threads()} thread(s)")
    if args.sample:
        print(f"The paper's way is timed on {args.sample} prompts a user, and scaled by tokens")
    print("Means for one request: the paper's way / nextrank = ratio\n")
    print("| K | Users | Wall seconds | CPU seconds | Tokens | Largest score gap |")
    print("|---" * 6 + "|")
    for k in args.k:
        cut = [replace(query, candidates=query.candidates[:k]) for query in queries]
        print(compare(backend, network, tokenizer, cut, args.sample), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(parse_arguments(), scratch)
