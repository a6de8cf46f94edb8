"""This package finds candidates in the whole catalog, for POST /recommend."""
