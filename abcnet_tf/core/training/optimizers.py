"""Keras's Adam, AdamW and Muon with fewer operations per step, which shortens tracing and saves GPU kernel launches.

They have the variables and the configuration of their base classes, and give the same updates within rounding.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import keras
from keras import ops

from abcnet_tf.core.training.keras_internals import FusedOptimizer, get_adam_moments, get_variable_index
from abcnet_tf.core.types import Tensor

#: Matrices up to this shape are orthogonalized together. Larger ones are grouped by the next powers of two.
_MIN_GROUP_SHAPE = (16, 64)
#: Keras's offset of the Frobenius norm in the Newton-Schulz iteration.
_NORM_EPSILON = 1e-7


class _AdamUpdate(NamedTuple):
    gradient: Tensor
    variable: Any
    first_moment: Any
    second_moment: Any


@keras.saving.register_keras_serializable("abcnet_tf")
class FusedAdam(FusedOptimizer, keras.optimizers.Adam):
    """`keras.optimizers.Adam`, with one TensorFlow operation for each variable."""

    def supports_fused_update(self, variables: Sequence[keras.Variable]) -> bool:
        return not self.amsgrad and _is_fusable(variables)

    def update_variables(self, gradients: Sequence[Tensor], variables: Sequence[keras.Variable], rate: Tensor) -> None:
        updates = [
            _AdamUpdate(gradient, variable, *get_adam_moments(self, variable))
            for gradient, variable in zip(gradients, variables, strict=True)
        ]
        _apply_adam(self, updates, rate, beta_1=self.beta_1, beta_2=self.beta_2)


@keras.saving.register_keras_serializable("abcnet_tf")
class FusedAdamW(FusedAdam, keras.optimizers.AdamW):
    """`keras.optimizers.AdamW`, with the update of `FusedAdam`."""


@keras.saving.register_keras_serializable("abcnet_tf")
class FusedMuon(FusedOptimizer, keras.optimizers.Muon):
    """`keras.optimizers.Muon`, which orthogonalizes matrices of similar shape in one batched iteration."""

    def supports_fused_update(self, variables: Sequence[keras.Variable]) -> bool:
        return _is_fusable(variables)

    def update_variables(self, gradients: Sequence[Tensor], variables: Sequence[keras.Variable], rate: Tensor) -> None:
        adam_updates = []
        groups = defaultdict(list)
        for gradient, variable in zip(gradients, variables, strict=True):
            index = get_variable_index(self, variable)
            if (velocity := self.adam_velocities[index]) is None:
                direction = self._update_momentum(_densify_gradient(gradient), self.momentums[index])
                groups[_get_group_key(variable.shape)].append((variable, direction))
            else:
                adam_updates.append(_AdamUpdate(gradient, variable, self.momentums[index], velocity))
        _apply_adam(
            self, adam_updates, rate, beta_1=self.adam_beta_1, beta_2=self.adam_beta_2, rate_ratio=self.adam_lr_ratio
        )
        for group in groups.values():
            matrices, directions = zip(*group, strict=True)
            self._update_matrices(matrices, directions, rate)

    def _update_momentum(self, gradient: Tensor, momentum: keras.Variable) -> Tensor:
        """Return the direction to orthogonalize."""
        previous = ops.convert_to_tensor(momentum.value)
        current = previous + (gradient + previous * (self.momentum - 1))
        self.assign(momentum, current)
        return gradient + current * self.momentum if self.nesterov else current

    def _update_matrices(self, matrices: Sequence[keras.Variable], directions: Sequence[Tensor], rate: Tensor) -> None:
        """Zero padding changes neither a matrix's norm nor its Newton-Schulz iteration."""
        row_count = max(min(matrix.shape) for matrix in matrices)
        column_count = max(max(matrix.shape) for matrix in matrices)
        stacked = ops.stack([_pad_to_wide_matrix(direction, row_count, column_count) for direction in directions])
        steps = ops.unstack(ops.multiply(self._orthogonalize_matrices(stacked), rate), len(matrices))
        for matrix, step in zip(matrices, steps, strict=True):
            rows, columns = matrix.shape
            step = ops.transpose(step) if rows > columns else step
            step = step if tuple(step.shape) == (rows, columns) else step[:rows, :columns]
            scale = 1.0 if self.rms_rate is None else math.sqrt(max(rows, columns)) * self.rms_rate
            self.assign_sub(matrix, step * scale)

    def _orthogonalize_matrices(self, matrices: Tensor) -> Tensor:
        """The Newton-Schulz iteration for [matrices, rows, columns], with at most as many rows as columns."""
        matrices = matrices / (ops.sqrt(ops.sum(matrices * matrices, axis=(1, 2), keepdims=True)) + _NORM_EPSILON)
        for _ in range(self.ns_steps):
            gram = matrices @ ops.transpose(matrices, (0, 2, 1))
            matrices = matrices * self.muon_a + (gram * self.muon_b + (gram * self.muon_c) @ gram) @ matrices
        return matrices


def _is_fusable(variables: Sequence[keras.Variable]) -> bool:
    """Under a `tf.distribute` strategy, Keras's own update also reduces the gradients."""
    if keras.backend.backend() == "tensorflow" and import_module("tensorflow").distribute.has_strategy():
        return False
    return all(variable.dtype == "float32" for variable in variables)


def _apply_adam(
    optimizer: keras.optimizers.Optimizer,
    updates: Sequence[_AdamUpdate],
    rate: Tensor,
    *,
    beta_1: float,
    beta_2: float,
    rate_ratio: float = 1.0,
) -> None:
    if keras.backend.backend() != "tensorflow":  # XLA fuses these elementwise operations itself.
        for update in updates:
            optimizer.update_step(update.gradient, update.variable, rate)
        return
    tensorflow = import_module("tensorflow")
    step_number = ops.cast(optimizer.iterations + 1, "float32")
    scalars = {
        "beta1_power": ops.power(beta_1, step_number),
        "beta2_power": ops.power(beta_2, step_number),
        "lr": ops.cast(rate, "float32") * rate_ratio,
        "beta1": tensorflow.constant(beta_1, "float32"),
        "beta2": tensorflow.constant(beta_2, "float32"),
        "epsilon": tensorflow.constant(optimizer.epsilon, "float32"),
    }
    for update in updates:
        if isinstance(update.gradient, tensorflow.IndexedSlices):  # Keras squares these before it sums duplicate rows.
            optimizer.update_step(update.gradient, update.variable, rate)
            continue
        tensorflow.raw_ops.ResourceApplyAdam(
            var=update.variable.handle,
            m=update.first_moment.handle,
            v=update.second_moment.handle,
            grad=update.gradient,
            **scalars,
        )


def _densify_gradient(gradient: Tensor) -> Tensor:
    """The gradient of a gather is a `tf.IndexedSlices`."""
    if keras.backend.backend() == "tensorflow":
        return import_module("tensorflow").convert_to_tensor(gradient)
    return gradient


def _get_group_key(shape: Sequence[int]) -> tuple[int, ...]:
    sizes = zip(sorted(shape), _MIN_GROUP_SHAPE, strict=True)
    return tuple((max(size, min_size) - 1).bit_length() for size, min_size in sizes)


def _pad_to_wide_matrix(matrix: Tensor, row_count: int, column_count: int) -> Tensor:
    matrix = ops.transpose(matrix) if matrix.shape[0] > matrix.shape[1] else matrix
    rows, columns = matrix.shape
    if (rows, columns) == (row_count, column_count):
        return matrix
    return ops.pad(matrix, [[0, row_count - rows], [0, column_count - columns]])
