"""Candidates from the whole catalog, for POST /recommend."""
