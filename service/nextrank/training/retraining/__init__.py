"""Retraining from a bundle and its live state: one run, its record, and a schedule."""
