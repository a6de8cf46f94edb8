"""A small network over the feature groups."""
