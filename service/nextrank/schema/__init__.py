"""Typed columns and records, shared by reading, training and serving."""
