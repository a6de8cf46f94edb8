"""DCNv2 (Wang et al., 2021): a deep and cross network."""
