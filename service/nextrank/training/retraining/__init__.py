"""Retrains from a bundle and its live state, records each run, and keeps a schedule."""
