"""What `fusion` knows of each candidate at a moment. Training and serving share all of it."""
