"""This package holds the typed columns and records that reading, training and serving share."""
