"""From an item's text to words and embeddings."""
