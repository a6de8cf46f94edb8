"""This package holds the array, device and compiler helpers, which know nothing of ranking."""
