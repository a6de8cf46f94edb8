"""Handles connections, their limits and the worker processes. Nothing here knows of ranking."""
