"""Step 2: fit each model."""
