"""What the training of every model shares: splits, batches, losses and the epoch loop."""
