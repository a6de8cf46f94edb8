"""Step 1: number the items, split the log in time, and turn it into moments."""
