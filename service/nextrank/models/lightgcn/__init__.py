"""LightGCN (He et al., 2020): embeddings propagated over the user-item graph."""
