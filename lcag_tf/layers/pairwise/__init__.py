"""Encoders that classify each pair of leaves."""
