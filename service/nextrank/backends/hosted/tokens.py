"""A token count a little on the high side, since neither vendor offers its tokenizer offline."""

import string

import numpy as np

# Tokens for each byte of UTF-8, fitted to Qwen's tokenizer on six catalogs. Model numbers and
# capitals make a catalog dearer than prose.
TOKENS_PER_BYTE = np.ones(256)
TOKENS_PER_BYTE[list(string.ascii_lowercase.encode())] = 0.2
TOKENS_PER_BYTE[list(string.ascii_uppercase.encode())] = 0.45
TOKENS_PER_BYTE[ord(" ")] = 0.1
TOKENS_PER_BYTE[128:] = 0.5


def estimate_tokens(text: str) -> int:
    counts = np.bincount(np.frombuffer(text.encode(), np.uint8), minlength=256)
    return round(float(counts @ TOKENS_PER_BYTE))
