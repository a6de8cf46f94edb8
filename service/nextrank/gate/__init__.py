"""The gate: a new bundle replaces the old one only if its data and its model hold up."""
