"""Reads a format 1 bundle as format 2: here stand the constants that it left unsaid."""

import numpy as np

from nextrank.arrays import Arrays
from nextrank.bundle.manifest import Manifest

_SIMILARITIES = (
    *("follows", "precedes", "together", "taste", "meaning"),
    *("words.all", "words.first", "words.first_two", "words.last_two"),
)
_SUMMARIES = ("last", "previous", "short", "long", "mean", "max")
_FEATURES = [
    *(f"{similarity}.{summary}" for similarity in _SIMILARITIES for summary in _SUMMARIES),
    *("popularity.all", "popularity.late", "popularity.position", "new.flag"),
    *("sequence.odds", "sequence.standardised", "sequence.text", "meaning.typical"),
    *("repeat.count", "repeat.recency", "user.events", "user.last_popularity", "user.confidence"),
]


def describe(manifest: Manifest, reads_text: bool) -> None:
    if "fusion" in manifest.models:
        plain = ("Neighbours", "Taste", "Meaning", "Words", "Popularity", "Sequence")
        repeats = {"Repeats": {"remembered_items": 1000, "decay": 0.98}}
        manifest.fusion = {
            "text_window": 50,
            "compared_items": 20,
            "summary_decays": [0.5, 0.85, 1.0],
            "reads_text": reads_text,
            "groups": {name: {} for name in plain} | repeats,
            "features": _FEATURES,
        }


def arrays(name: str, stored: Arrays, items: int) -> Arrays:
    """`items` counts the catalog."""
    match name:
        case "dcnv2":
            return stored | {"history": np.array([10])}
        case "signals":
            log_counts = stored["statistics"][:, 0]
            return stored | {
                "damping": (np.exp(log_counts) + 2) ** -0.5,
                "has_events": np.arange(items + 1) < len(log_counts) - 1,
                "numbers": np.empty((items + 1, 0), np.float32),
                "labels": np.empty((items + 1, 0, 1), np.uint32),
            }
        case "fusion":
            unbounded = np.full(len(_FEATURES), np.inf, np.float32)
            layers = dict.fromkeys(("list.weight", "deep.weight"), np.empty((0, 0), np.float32))
            rows = dict.fromkeys(("deep.bias", "deep.output"), np.empty(0, np.float32))
            return stored | {"low": -unbounded, "high": unbounded} | layers | rows
    return stored
