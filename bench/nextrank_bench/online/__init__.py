"""Judges the arms and shadows of live traffic, from what `nextrank export` wrote."""
