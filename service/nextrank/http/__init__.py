"""Connections, their limits and the supervisor of workers. Nothing here knows of ranking."""
