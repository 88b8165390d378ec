"""Tensor functions without weights, on graphs, sets of leaves and four-momenta."""
