"""Layers that turn logits into trees and calibrated probabilities."""
