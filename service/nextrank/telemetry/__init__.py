"""Logs, metrics and token usage."""
