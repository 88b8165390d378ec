"""Metrics, plots and reports of jet taggers."""
