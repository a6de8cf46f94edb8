"""Loads files into a running service: the catalog by its differences, events and users whole."""
