"""Metrics, plots and reports of per-particle models."""
