"""Runs a mean-pooled BERT sentence encoder on the CPU, rebuilt as an 8-bit ONNX graph.

Activations are scaled for each text alone, so no text's embedding depends on its neighbours. Texts
of one length run together: there is no padding, and a layer's weights stay in the CPU's cache.
"""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from nextrank.numeric.arrays import Arrays, Floats

# AVX2 adds pairs of products in 16 bits, which weights of the full 8 bits would overflow.
WEIGHT_LEVELS = 63
TOKENS_A_RUN = 160
EXTRAS = "com.microsoft"  # ONNX Runtime's own operators


def is_mean_pooled_bert(folder: Path) -> bool:
    needed = ["config.json", "modules.json", "sentence_bert_config.json", "tokenizer.json"]
    needed += ["1_Pooling/config.json", "model.safetensors"]
    if not all((folder / name).is_file() for name in needed):
        return False
    config, pooling = _read(folder, "config.json"), _read(folder, "1_Pooling/config.json")
    modules = {module["type"].rsplit(".")[-1] for module in _read(folder, "modules.json")}
    modes = [key for key, on in pooling.items() if key.startswith("pooling_mode") and on]
    return (
        config.get("architectures") == ["BertModel"]
        and config["hidden_act"] == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and modules <= {"Transformer", "Pooling", "Normalize"}
        and modes == ["pooling_mode_mean_tokens"]
    )


class Int8Bert:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a title stays text
        self._tokenizer.enable_truncation(
            _read(folder, "sentence_bert_config.json")["max_seq_length"]
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        graph = _Graph(load_file(folder / "model.safetensors"), _read(folder, "config.json"))
        self._session = onnxruntime.InferenceSession(graph.build(), options)
        self._pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="encoder")

    def __call__(self, texts: Sequence[str]) -> Floats:
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        by_length = defaultdict(list)
        for place, own in enumerate(tokens):
            by_length[len(own)].append(place)
        runs = [
            run
            for length, places in by_length.items()
            for run in np.array_split(places, -(-len(places) // max(TOKENS_A_RUN // length, 1)))
        ]
        means = self._pool.map(self._encode, ([tokens[place] for place in run] for run in runs))
        embeddings: Floats = np.concatenate(list(means))[np.concatenate(runs).argsort()]
        return embeddings

    def _encode(self, tokens: list[list[int]]) -> Floats:
        hidden = self._session.run(None, {"tokens": np.array(tokens, np.int32)})[0]
        means: Floats = hidden.mean(axis=1)
        means /= np.sqrt(np.square(means).sum(axis=1, keepdims=True))
        return means


class _Graph:
    def __init__(self, weights: Arrays, config: dict[str, Any]) -> None:
        self.weights = {key: value.astype(np.float32) for key, value in weights.items()}
        self.config = config
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def build(self) -> bytes:
        hidden = self.embed()
        for layer in range(self.config["num_hidden_layers"]):
            hidden = self.layer(hidden, f"encoder.layer.{layer}")
        graph = helper.make_graph(
            self.nodes,
            "bert",
            [helper.make_tensor_value_info("tokens", TensorProto.INT32, ["texts", "length"])],
            [_floats(hidden)],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(EXTRAS, 1)]
        return bytes(
            helper.make_model(graph, ir_version=9, opset_imports=opsets).SerializeToString()
        )

    def embed(self) -> str:
        words, positions, segments = (
            self.weights[f"embeddings.{kind}_embeddings.weight"]
            for kind in ("word", "position", "token_type")
        )
        tables = self.constant(words), self.constant(positions + segments[0])
        inputs = ["tokens", "", *tables, "", *self.norm("embeddings")]
        hidden = self.node("EmbedLayerNormalization", inputs, epsilon=self.config["layer_norm_eps"])
        self.nodes[-1].output.append("unused_mask")
        return hidden

    def layer(self, hidden: str, name: str) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        qkv = [f"{part}.out" for part in parts]
        self.nodes.append(helper.make_node("Split", [self.linear(hidden, *parts)], qkv, axis=2))
        mixed = self.node("MultiHeadAttention", qkv, num_heads=self.config["num_attention_heads"])
        hidden = self.add_back(hidden, mixed, f"{name}.attention.output")
        inner = self.node("Gelu", [self.linear(hidden, f"{name}.intermediate.dense")])
        return self.add_back(hidden, inner, f"{name}.output")

    def add_back(self, hidden: str, branch: str, name: str) -> str:
        inputs = [self.linear(branch, f"{name}.dense"), hidden, *self.norm(name)]
        return self.node("SkipLayerNormalization", inputs, epsilon=self.config["layer_norm_eps"])

    def linear(self, source: str, *names: str) -> str:
        """Add the named layers as one 8-bit product, run text by text, and return its output."""
        weight, bias = (
            np.concatenate([self.weights[f"{name}.{part}"] for name in names]).T
            for part in ("weight", "bias")
        )
        scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / WEIGHT_LEVELS
        levels = np.round(weight / scale).astype(np.int8)
        one_in, one_out, output = (f"{names[0]}.{end}" for end in ("one_in", "one_out", "all_out"))
        inputs = [one_in, self.constant(levels), self.constant(scale), "", self.constant(bias)]
        product = helper.make_node("DynamicQuantizeMatMul", inputs, [one_out], domain=EXTRAS)
        body = helper.make_graph([product], output, [_floats(one_in)], [_floats(one_out)])
        self.nodes.append(
            helper.make_node("Scan", [source], [output], num_scan_inputs=1, body=body)
        )
        return output

    def norm(self, name: str) -> list[str]:
        return [self.constant(self.weights[f"{name}.LayerNorm.{x}"]) for x in ("weight", "bias")]

    def node(self, operator: str, inputs: list[str], **attributes: Any) -> str:
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], domain=EXTRAS, **attributes))
        return output

    def constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name


def _floats(name: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)


def _read(folder: Path, name: str) -> Any:
    return json.loads((folder / name).read_bytes())
