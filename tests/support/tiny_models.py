"""Random-weight chat models of several architectures."""

from nextrank.selftest.models import write_chat_model

ARCHITECTURES = {
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 16}),
    "scaled_logits": ("granite", {"logits_scaling": 4.0}),
    "sliding": ("mistral", {"sliding_window": 24}),
    "recurrent": ("lfm2", {"layer_types": ["conv", "full_attention"]}),
}


def build(folder, architecture="qwen2", **changes):
    """Writes one of ARCHITECTURES, the same every time, with any changes to its config."""
    model_type, particulars = ARCHITECTURES[architecture]
    return write_chat_model(folder, model_type, **particulars | changes)
