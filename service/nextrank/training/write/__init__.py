"""Step 4: write the bundle, with new networks or with those of the old bundle."""
