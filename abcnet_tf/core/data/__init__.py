"""Ragged events, their disk cache, datasets, splits and validation."""
