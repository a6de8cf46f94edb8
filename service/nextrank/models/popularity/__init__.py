"""Counts of training events."""
