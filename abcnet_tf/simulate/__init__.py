"""Pythia 8 simulators of training samples."""
