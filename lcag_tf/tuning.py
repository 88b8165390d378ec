"""`HyperModel` under this package's name. It serves the presets of every task."""

from abcnet_tf.core.tuning.hypermodel import HyperModel

__all__ = ["HyperModel"]
