"""The loss of the models that classify each pair of leaves."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.ops.replicas import compute_batch_mean
from abcnet_tf.core.types import Array, Tensor
from lcag_tf.layers.base import register_serializable
from lcag_tf.models.metrics import make_entry_mask
from lcag_tf.ops.tensors import cast_to_float

#: The max cross-entropy of an entry in an event with a negative weight.
_MAX_NEGATIVE_ENTRY_LOSS = 10.0


def class_weights(entries: Array, classes: int) -> list[float]:
    """Compute class weights that are inversely proportional to the class counts.

    Args:
        entries: LCAG entries, [entries]. Negative ones are padding, and are ignored.
        classes: The number of classes.

    Returns:
        A weight for each class. Those of the classes in `entries` sum to 1, and the others are 1.
    """
    counts = np.bincount(entries[entries >= 0].astype(np.int64), minlength=classes)
    inverse_counts = 1 / np.maximum(counts, 1)
    return np.where(counts > 0, inverse_counts / (inverse_counts[counts > 0].sum() or 1.0), 1.0).tolist()


@register_serializable
class LCAGLoss(keras.losses.Loss):
    """Masked cross-entropy or focal loss: Σ −w (1 − p)^γ log p / Σ w over a batch's entries.

    p is the predicted probability of an entry's true class, and w is that class's weight. The diagonal, the padding
    and generations beyond the last class are excluded. `y_true` is [batch, leaves, leaves], and `y_pred` holds logits
    [batch, leaves, leaves, classes].

    A `sample_weight` [batch] multiplies each event's terms. Where it is negative, −log p is clipped at 10, so that
    the loss has a lower bound.

    Args:
        gamma: γ, which is 0 for cross-entropy. The paper's focal loss has 2.5.
        weights: A weight for each class. Default: all equal.
        **kwargs: Passed to `keras.losses.Loss`.

    Example:
        >>> model = PairModel(NRIEncoder(classes=8, width=16))
        >>> model.compile("adam", LCAGLoss(gamma=2.5), metrics=[PerfectLCAG()])
    """

    def __init__(self, *, gamma: float = 0.0, weights: Sequence[float] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if gamma < 0:
            raise ValueError(f"`gamma` must be at least 0. Received: gamma={gamma}")
        self.gamma = gamma
        self.weights = None if weights is None else [float(weight) for weight in weights]

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        if sample_weight is not None:
            logits = zero_padding(cast_to_float(y_pred), make_entry_mask(y_true))
            clipped = ops.maximum(ops.log_softmax(logits), -_MAX_NEGATIVE_ENTRY_LOSS)
            y_pred = ops.where(ops.reshape(cast_to_float(sample_weight), [-1, 1, 1, 1]) < 0, clipped, logits)
        return super().__call__(y_true, y_pred, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        entry_mask = make_entry_mask(y_true)
        classes = ops.arange(y_pred.shape[-1], dtype=y_true.dtype)
        one_hot = zero_padding(cast_to_float(y_true[..., None] == classes), entry_mask)
        log_probability = ops.sum(one_hot * ops.log_softmax(zero_padding(y_pred, entry_mask)), axis=-1)
        weights = ops.sum(one_hot if self.weights is None else one_hot * np.array(self.weights, np.float32), axis=-1)
        losses = -weights * log_probability
        if self.gamma:
            losses *= ops.power(ops.maximum(1 - ops.exp(log_probability), 1e-7), self.gamma)
        return ops.sum(losses, axis=[1, 2]) / ops.maximum(compute_batch_mean(ops.sum(weights, axis=[1, 2])), 1e-12)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "gamma": self.gamma, "weights": self.weights}
