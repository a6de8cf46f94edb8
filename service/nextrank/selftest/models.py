"""Writes tiny language models with random weights, which build and run in milliseconds."""

from pathlib import Path
from string import ascii_uppercase
from typing import Any

import orjson
import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Qwen's rule for where a token may start. It joins punctuation to the line breaks after it.
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CORPUS = (
    "system user assistant You are a recommender. Judge whether the user will choose the candidate "
    "item next. From a user's history and a list of candidate items, pick the one that\n"
    "The user's history, oldest first:\nTitle: USB hub | Main category: cable | Categories: mug > "
    "lamp | Description: tent stove.\n\nCandidate:\nCandidates:\nIs it next? Answer 1 for yes or 0 "
    "for no. Which candidate is next? Answer with its label and nothing else."
)
SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32_768,
    "initializer_range": 0.2,  # large enough that scores differ clearly between prompts
    "bos_token_id": None,
    "eos_token_id": 2,
    "pad_token_id": 0,
}


def build_tokenizer() -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    labels = [first + second for first in ascii_uppercase[:10] for second in ascii_uppercase]
    trainer = trainers.BpeTrainer(
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS, *labels], trainer)
    tokenizer.add_tokens(["<think>", "</think>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=CHAT_TEMPLATE,
    )


def write_chat_model(folder: Path, model_type: str = "qwen2", **changes: Any) -> str:
    return _write(folder, AutoModelForCausalLM, model_type, changes)


def write_encoder(folder: Path) -> str:
    """Write a mean-pooled BERT with the default encoder's file layout, and return its folder."""
    _write(folder, AutoModel, "bert", {"max_position_embeddings": 512})
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    files = {
        "modules.json": [
            {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"}
            for path, kind in modules
        ],
        "sentence_bert_config.json": {"max_seq_length": 256},
        "1_Pooling/config.json": {
            "word_embedding_dimension": SHAPE["hidden_size"],
            "pooling_mode_mean_tokens": True,
        },
    }
    (folder / "1_Pooling").mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(orjson.dumps(content))
    return str(folder)


def _write(folder: Path, kind: Any, model_type: str, changes: dict[str, Any]) -> str:
    tokenizer = build_tokenizer()
    shape = {**SHAPE, "vocab_size": len(tokenizer), **changes}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        kind.from_config(AutoConfig.for_model(model_type, **shape)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
