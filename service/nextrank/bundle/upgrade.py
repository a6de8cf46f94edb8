"""Supplies the constants that format 1 bundles did not store, and checks those of format 2."""

import numpy as np

from nextrank.bundle.manifest import Manifest
from nextrank.numeric.arrays import Arrays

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
# Every format 2 bundle without a manifest checksum was written with these constants.
_WINDOWS = {
    "Repeats": {"remembered_items": 1_000_000, "decay": 0.98},
    "Rhythm": {
        "half_lives": [3600, 86_400, 604_800, 2_592_000, 15_552_000],
        "visit_decays": [0.5, 0.8, 0.95],
    },
    "EventTypes": {"decay": 0.9},
    "Trend": {"smallest_count": 0.1},
    "Shown": {"longest_silence_s": 86_400, "longest_lag_s": 3600, "smallest_count": 0.1}
    | {"prior_events": 0.3, "prior_shown": 3},
    "Labels": {"decay": 0.8},
    "Order": {"first_places": 3},
}


def check_constants(manifest: Manifest) -> None:
    """Raise ValueError if a format 2 manifest without a checksum has a constant changed."""
    if (layout := manifest.fusion) is not None:
        history = manifest.shapes["sasrec"]["history"]
        expected = {"text_window": history, "compared_items": 20, "summary_decays": [0.5, 0.85, 1]}
        found = layout | layout["groups"]
        for name, value in (expected | _WINDOWS).items():
            if found[name] != value:
                raise ValueError(f"`{name}` is not what any release wrote")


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
    """Add the arrays that format 1 did not store. `items` is the size of the catalog."""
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
