"""A real llama.cpp server, on a float32 GGUF copy of a Llama or Qwen2 model."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import gguf
import httpx

from tests.llm.plain import network_of, tokenizer_of
from tests.support.server import client_for, free_port, wait_until


def write_gguf(model, path):
    network = network_of(model)
    config = network.config
    architecture = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen2": gguf.MODEL_ARCH.QWEN2}
    names = gguf.get_tensor_name_map(architecture[config.model_type], config.num_hidden_layers)
    writer = gguf.GGUFWriter(path, config.model_type)
    _add_shape(writer, config)
    _add_vocabulary(writer, tokenizer_of(model), config.vocab_size)
    for name, weight in network.state_dict().items():
        if config.model_type == "llama" and ("q_proj" in name or "k_proj" in name):
            # llama.cpp rotates neighbouring pairs here, where transformers rotates halves.
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.transpose(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer, config):
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def _add_vocabulary(writer, tokenizer, size):
    added = tokenizer.added_tokens_decoder
    kinds = [gguf.TokenType.CONTROL if i in added else gguf.TokenType.NORMAL for i in range(size)]
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")  # never used, as prompts arrive as token ids
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(size))))
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)


@contextmanager
def llama_server(model, folder, *options):
    """Yields a client. `options` say what to serve: the model is `model.gguf` in the folder."""
    write_gguf(model, folder / "model.gguf")
    port = free_port()
    command = ["llama-server", "--host", "127.0.0.1", "--port", port]
    with (folder / "log").open("w") as log, client_for(port) as client:
        process = subprocess.Popen(
            [*map(str, command), *options], cwd=folder, stdout=log, stderr=log, process_group=0
        )

        def is_ready():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(httpx.TransportError):
                return client.get("/health").is_success

        try:
            wait_until(is_ready, "llama-server")
            yield client
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # a router has a process for each model
            process.wait()
