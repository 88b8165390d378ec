"""Networks from leaves to decay trees, with their losses, metrics and presets."""

from lcag_tf.models.augmentation import rotate
from lcag_tf.models.losses import LCAGLoss, class_weights
from lcag_tf.models.metrics import EntryAccuracy, PerfectLCAG, ValidTrees
from lcag_tf.models.pair_model import PairModel
from lcag_tf.models.presets import DEFAULT_PRESET, DEFAULT_WITH_IDS, PRESETS
from lcag_tf.models.subset_model import SubsetModel
from lcag_tf.models.tree_model import TreeModel

__all__ = [
    "DEFAULT_PRESET",
    "DEFAULT_WITH_IDS",
    "PRESETS",
    "EntryAccuracy",
    "LCAGLoss",
    "PairModel",
    "PerfectLCAG",
    "SubsetModel",
    "TreeModel",
    "ValidTrees",
    "class_weights",
    "rotate",
]
