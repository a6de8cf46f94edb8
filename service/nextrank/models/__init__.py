"""This package serves the models that know items by id, and the simple rules."""
