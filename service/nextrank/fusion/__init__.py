"""This package serves the `fusion` model, a small network over the feature groups."""
