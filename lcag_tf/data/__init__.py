"""Readers and validation of decay trees."""
