"""The paper's three metrics, as Keras metrics.

Each takes true LCAG matrices [batch, leaves, leaves], negative on padding, and either predicted matrices or logits
[batch, leaves, leaves, classes]. The diagonal and the padding are excluded. Sample weights may be negative.
"""

from typing import Any

import keras
from keras import ops

from abcnet_tf.core.training.keras_internals import set_metric_direction
from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import register_serializable
from lcag_tf.ops.tensors import LARGE_VALUE, cast_to_float, make_off_diagonal_mask, make_pair_mask


def make_entry_mask(lcag: Tensor) -> Tensor:
    """Return a mask of the entries of `lcag` [batch, leaves, leaves] that are neither padding nor diagonal."""
    return ops.logical_and(ops.cast(lcag, "int32") >= 0, make_off_diagonal_mask(ops.shape(lcag)[-1]))


class _TreeMetric(keras.metrics.Mean):
    def __init__(self, name: str, dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)
        set_metric_direction(self, "max")

    def _score_events(self, expected: Tensor, predicted: Tensor, entry_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return each event's value and weight, each [batch]."""
        raise NotImplementedError

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        predicted = ops.argmax(y_pred, axis=-1) if len(ops.shape(y_pred)) == 4 else y_pred
        values, weights = self._score_events(cast_to_float(y_true), cast_to_float(predicted), make_entry_mask(y_true))
        super().update_state(values, weights if sample_weight is None else weights * cast_to_float(sample_weight))


@register_serializable
class PerfectLCAG(_TreeMetric):
    """The fraction of events in which every entry is correct.

    Args:
        name: The metric's name in the logs.
        dtype: The dtype of the result.
    """

    def __init__(self, name: str = "perfect_lcag", dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)

    def _score_events(self, expected: Tensor, predicted: Tensor, entry_mask: Tensor) -> tuple[Tensor, Tensor]:
        is_correct = 1 - cast_to_float(ops.any((expected != predicted) & entry_mask, axis=[1, 2]))
        return is_correct, ops.ones_like(is_correct)


@register_serializable
class EntryAccuracy(_TreeMetric):
    """The fraction of all entries that are correct.

    Args:
        name: The metric's name in the logs.
        dtype: The dtype of the result.
    """

    def __init__(self, name: str = "accuracy", dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)

    def _score_events(self, expected: Tensor, predicted: Tensor, entry_mask: Tensor) -> tuple[Tensor, Tensor]:
        entry_count = ops.sum(cast_to_float(entry_mask), axis=[1, 2])
        correct_count = ops.sum(cast_to_float((expected == predicted) & entry_mask), axis=[1, 2])
        return correct_count / ops.maximum(entry_count, 1.0), entry_count


@register_serializable
class ValidTrees(_TreeMetric):
    """The fraction of predictions that are a tree: symmetric, positive, and with m_ij ≤ max(m_ik, m_kj) for all k.

    Args:
        name: The metric's name in the logs.
        dtype: The dtype of the result.
        strays: Whether leaves whose entries are all 0 are excluded first. At least two leaves must remain.
    """

    def __init__(self, name: str = "valid_trees", dtype: Any = None, *, strays: bool = False) -> None:
        super().__init__(name=name, dtype=dtype)
        self.strays = strays

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "strays": self.strays}

    def _score_events(self, expected: Tensor, predicted: Tensor, entry_mask: Tensor) -> tuple[Tensor, Tensor]:
        if self.strays:
            has_ancestor = entry_mask & (predicted != 0)
            is_in_tree = ops.any(has_ancestor, axis=1) | ops.any(has_ancestor, axis=2)
            entry_mask = entry_mask & make_pair_mask(is_in_tree | ~ops.any(has_ancestor, axis=[1, 2])[:, None])
        generation = ops.where(entry_mask, predicted, LARGE_VALUE)
        upper_bound = ops.min(ops.maximum(generation[:, :, None, :], generation[:, None, :, :]), axis=-1)
        is_violated = (generation > upper_bound) | (generation < 1) | (generation != ops.swapaxes(generation, 1, 2))
        is_valid = 1 - cast_to_float(ops.any(is_violated & entry_mask, axis=[1, 2]))
        return is_valid, ops.ones_like(is_valid)
