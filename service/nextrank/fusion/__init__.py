"""The `fusion` model as serving runs it: a small network over the feature groups."""
