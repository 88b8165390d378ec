"""Statistics of the global batch, when `tf.distribute` splits it across replicas."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import keras
from keras import ops

from abcnet_tf.core.ops.packing import supports_dynamic_shapes
from abcnet_tf.core.types import Tensor


def get_replica_count() -> int:
    """Return the number of replicas that share the current batch."""
    return 1 if (context := _get_replica_context()) is None else int(context.num_replicas_in_sync)


def all_reduce_sum(value: Tensor) -> Tensor:
    """Return the sum of `value` over all replicas."""
    if get_replica_count() == 1:
        return value
    return _get_replica_context().all_reduce("SUM", ops.convert_to_tensor(value))


def compute_batch_mean(per_event: Tensor) -> Tensor:
    """Return the mean of `per_event` [events] over the global batch, for a loss that is normalized by its batch."""
    total, count = ops.unstack(all_reduce_sum(ops.stack([ops.sum(per_event), ops.sum(ops.ones_like(per_event))])), 2)
    return total / count


def compute_moments(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the statistics of each feature over the global batch.

    Args:
        values: [..., features]. Masked values must be finite, because they are multiplied by 0.
        mask: [...], true on the values to include, or None to include all.

    Returns:
        The mean and the variance, each [features].
    """
    rows = values if len(values.shape) == 2 else ops.reshape(values, [-1, values.shape[-1]])
    weights = ops.ones_like(rows[:, 0]) if mask is None else ops.cast(mask, rows.dtype)
    inverse_count = ops.reciprocal(ops.maximum(all_reduce_sum(ops.sum(weights)), 1.0))
    # On a CPU a matmul is the fastest weighted sum. On a GPU a reduction is, and it is exact under TensorFloat-32.
    uses_matmul = supports_dynamic_shapes()
    weights = ops.reshape(weights, [1, -1] if uses_matmul else [-1, 1])

    def average_rows(terms: Tensor) -> Tensor:
        total = ops.squeeze(ops.matmul(weights, terms), 0) if uses_matmul else ops.sum(weights * terms, axis=0)
        return all_reduce_sum(total) * inverse_count

    mean = average_rows(rows)
    # The deviations sum to 0, so the gradient of the variance with respect to the mean is 0.
    return mean, average_rows(ops.square(ops.add(rows, ops.stop_gradient(-mean))))


class BatchNormalization(keras.layers.BatchNormalization):
    """Batch normalization over the last axis, with statistics of the global batch, also under a mask.

    The class has the same name as Keras's, because a `.keras` file locates weights by class name.
    """

    def normalize_projection(self, project: Callable[..., Tensor], mask: Tensor, training: bool) -> Tensor:
        """Normalize the output of a linear map. In inference, the normalization is folded into its kernel.

        Args:
            project: `project()` returns the values, and `project(scale, shift)` returns values × scale + shift.
            mask: True on the values to include in the batch statistics, or None to include all.
            training: Whether to use the batch statistics and to update the moving ones.

        Returns:
            The normalized values.
        """
        if not (training and self.trainable):
            return project(*self._convert_moments(self.moving_mean, self.moving_variance))
        values = ops.cast(project(), self.variable_dtype)
        scale, shift = self.compute_scale_and_shift(lambda: compute_moments(values, mask), training)
        return ops.cast(ops.add(values * scale, shift), self.compute_dtype)

    def compute_scale_and_shift(
        self, compute_batch_moments: Callable[[], tuple[Tensor, Tensor]], training: bool
    ) -> tuple[Tensor, Tensor]:
        """Compute the normalization for values that the caller does not materialize.

        Args:
            compute_batch_moments: Returns the batch's mean and variance. It is called in training only.
            training: Whether to use the batch statistics and to update the moving ones.

        Returns:
            The scale and the shift, each [features].
        """
        if not (training and self.trainable):
            return self._convert_moments(self.moving_mean, self.moving_variance)
        moments = compute_batch_moments()
        for moving, value in zip((self.moving_mean, self.moving_variance), moments, strict=True):
            moving.assign(moving * self.momentum + value * (1 - self.momentum))
        return self._convert_moments(*moments)

    def _convert_moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        scale = self.gamma * ops.rsqrt(variance + self.epsilon)
        return scale, self.beta - scale * mean

    def _moments(self, inputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return compute_moments(inputs, mask)


def _get_replica_context() -> Any:
    if keras.backend.backend() != "tensorflow":
        return None
    return import_module("tensorflow").distribute.get_replica_context()
