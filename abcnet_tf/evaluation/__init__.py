"""Metrics, plots and reports of trained models."""

from abcnet_tf.evaluation.tagging.images import JetImages, jet_images
from abcnet_tf.evaluation.tagging.metrics import Scores, tagging_metrics

__all__ = ["JetImages", "Scores", "jet_images", "tagging_metrics"]
