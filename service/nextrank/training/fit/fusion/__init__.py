"""Fits `fusion`: chooses its inputs, makes its training lists, and learns its networks."""
