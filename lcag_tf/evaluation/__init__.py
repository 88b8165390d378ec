"""Metrics, the report and drawings of reconstructed trees."""
