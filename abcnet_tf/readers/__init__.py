"""Readers of jet and pileup files, one module for each format."""
