"""Named scenarios, sticky splits, shadows, and the signs that a model is going stale."""
