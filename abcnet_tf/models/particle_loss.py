"""The loss of a per-particle classifier."""

from typing import Any

import keras
from keras import ops

from abcnet_tf.core.ops.replicas import compute_batch_mean
from abcnet_tf.core.types import Tensor
from abcnet_tf.models.bounded_loss import compute_cross_entropy


@keras.saving.register_keras_serializable("abcnet_tf")
class ParticleLoss(keras.losses.Loss):
    """The cross-entropy of a `Segmenter`, averaged over the real particles of the batch.

    Particle weights that do not depend on the label leave the probabilities calibrated. A sample weight multiplies
    the weights of all particles of its event.

    Args:
        smoothing: If positive, use the loss of `BoundedCrossEntropy` with this ε. Negative weights require it.
        **kwargs: Passed to `keras.losses.Loss`.

    Shapes:
        truth and probabilities [batch, particles, classes] → [batch], before reduction. The truth is the labels,
        [batch, particles], or each label and its weight, [batch, particles, 2]; its padding may have any value.

    Example:
        >>> probabilities = np.array([[[0.5, 0.5], [0.0, 0.0]]])  # The second slot is padding.
        >>> round(float(ParticleLoss()(np.array([[1, 0]]), probabilities)), 3)
        0.693
    """

    def __init__(self, *, smoothing: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= smoothing < 1:
            raise ValueError(f"`smoothing` must be at least 0 and less than 1. Received: {smoothing=}")
        self.smoothing = smoothing

    def call(self, truth: Tensor, probabilities: Tensor) -> Tensor:
        has_weights = len(truth.shape) == 3
        labels = truth[..., 0] if has_weights else truth
        weights = truth[..., 1] if has_weights else 1.0
        is_real = ops.sum(probabilities, axis=-1) > 0.5
        losses = compute_cross_entropy(labels, probabilities, self.smoothing)
        mean_count = compute_batch_mean(ops.sum(ops.cast(is_real, losses.dtype), axis=1))
        return ops.sum(ops.where(is_real, weights, 0) * losses, axis=1) / ops.maximum(mean_count, 1e-6)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "smoothing": self.smoothing}
