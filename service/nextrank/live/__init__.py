"""Live state: the store, and the counters, histories and items that follow it."""
