"""Tensor operations without weights: backend queries, indexing, packing, precision and cross-replica statistics."""
