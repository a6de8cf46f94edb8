"""This package turns an item's text into words and embeddings."""
