"""Step 3: measure each model on held-out cases, beside the simple rules."""
