"""A cross-entropy with an upper bound, for training with negative event weights."""

from typing import Any

import keras
from keras import ops

from abcnet_tf.core.types import Tensor

DEFAULT_SMOOTHING = 0.02


@keras.saving.register_keras_serializable("abcnet_tf")
class BoundedCrossEntropy(keras.losses.Loss):
    """A sparse categorical cross-entropy that stays bounded below when sample weights are negative.

    The plain cross-entropy of an event with a negative weight tends to −∞ as the probability of its label tends to 0.
    Here both the one-hot label y and the probabilities p are mixed with the uniform distribution over the K classes:

        loss = −Σₖ ((1 − ε) yₖ + ε/K) ln((1 − ε) pₖ + ε/K)

    The loss lies between 0 and ln(K/ε). Its minimum is still at the weighted class fractions, so the model stays
    calibrated.

    Args:
        smoothing: ε, greater than 0 and less than 1.
        **kwargs: Passed to `keras.losses.Loss`.

    Shapes:
        labels [batch] and probabilities [batch, classes] → [batch], before reduction.

    Example:
        >>> round(float(BoundedCrossEntropy()(np.array([1]), np.array([[1.0, 0.0]]))), 2)
        4.56
    """

    def __init__(self, smoothing: float = DEFAULT_SMOOTHING, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 < smoothing < 1:
            raise ValueError(f"`smoothing` must be greater than 0 and less than 1. Received: {smoothing=}")
        self.smoothing = smoothing

    def call(self, labels: Tensor, probabilities: Tensor) -> Tensor:
        return compute_cross_entropy(ops.reshape(labels, [-1]), probabilities, self.smoothing)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "smoothing": self.smoothing}


def compute_cross_entropy(labels: Tensor, probabilities: Tensor, smoothing: float) -> Tensor:
    """Compute the loss of `BoundedCrossEntropy` or, if `smoothing` is 0, the plain cross-entropy.

    Args:
        labels: The class indices, [...]. Any other value, including NaN, gives a finite loss.
        probabilities: [..., classes].
        smoothing: The weight of the uniform distribution.

    Returns:
        The losses, [...].
    """
    class_count = probabilities.shape[-1]
    is_label = ops.equal(ops.expand_dims(labels, -1), ops.arange(class_count, dtype=labels.dtype))
    if not smoothing:
        return -ops.log(ops.sum(ops.where(is_label, probabilities, 0), axis=-1) + 1e-12)
    targets = (1 - smoothing) * ops.cast(is_label, probabilities.dtype) + smoothing / class_count
    return -ops.sum(targets * ops.log((1 - smoothing) * probabilities + smoothing / class_count), axis=-1)
