"""Fits a low-rank item-to-item model: items are alike if the same kind of user has them."""

import numpy as np
from scipy import sparse

from nextrank.numeric.arrays import Floats
from nextrank.schema.sequences import Sequences

RANK = 128
POWER_STEPS = 5


def taste_vectors(events: Sequences, items: int) -> Floats:
    """Return unit item vectors from a truncated SVD of the degree-normalised user-item matrix.

    They relate items that no user has together, which the neighbour counts cannot.
    """
    matrix = sparse.csr_array(
        (_weights(events), events.items, events.offsets), (len(events), items)
    )
    vectors = np.random.default_rng(0).standard_normal((items, RANK), np.float32)
    for _ in range(POWER_STEPS + 1):
        # One product a line, so that no more than two of these large tables exist at once.
        vectors = _orthonormal(vectors)
        vectors = matrix @ vectors
        vectors = matrix.T @ vectors
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
    return vectors


def _weights(events: Sequences) -> Floats:
    degrees = (events.lengths[events.users] + 1) * (np.bincount(events.items)[events.items] + 5)
    weights: Floats = (degrees**-0.5).astype(np.float32)
    return weights


def _orthonormal(vectors: Floats) -> Floats:
    """Return an orthonormal basis via the small Gram matrix, as a tall QR is many times slower."""
    values, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    kept = values > 1e-6 * values[-1]
    basis: Floats = vectors @ (axes[:, kept] / np.sqrt(values[kept])).astype(np.float32)
    return basis
