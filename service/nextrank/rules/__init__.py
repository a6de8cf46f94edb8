"""Business rules: what is removed before scoring, and how the rest is arranged after it."""
