"""This package computes `fusion`'s features, with the same code in training and serving."""
