"""The calibration of a model's logits."""

from typing import Any

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.types import Array, Tensor
from lcag_tf.layers.base import Shape, register_serializable

_KNOTS = np.array([-15, -8, -4, -2, -1, 0, 1, 2, 4, 8, 15], np.float32)
_SEGMENT_COUNT = len(_KNOTS) - 1
#: The weight of the L2 penalty on the distance from the identity. The penalties matter where there are few events.
_IDENTITY_PENALTY = 1.0
#: The weight of the L2 penalty on the differences of adjacent slopes.
_CURVATURE_PENALTY = 30.0
_MIN_SLOPE = 0.02


def convert_to_logit(log_probability: Tensor) -> Tensor:
    """Return log(p / (1 − p)), given log p. The result is finite at p = 1."""
    return log_probability - ops.log(ops.maximum(1 - ops.exp(log_probability), 1e-7))


@register_serializable
class Calibration(keras.layers.Layer):
    """p = sigmoid(f(x)), where f is piecewise linear and increasing. Until `adapt` is called, f(x) = x.

    Args:
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> float(Calibration()(np.zeros(1))[0])
        0.5
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.slopes = self.add_weight(shape=(_SEGMENT_COUNT,), initializer="ones", trainable=False, name="slopes")
        self.offset = self.add_weight(shape=(), initializer="zeros", trainable=False, name="offset")
        self.built = True

    def call(self, logits: Tensor) -> Tensor:
        """Convert logits to calibrated probabilities.

        Args:
            logits: x, of any shape. It is clipped to ±15.

        Returns:
            p, of the same shape.
        """
        return ops.sigmoid(ops.sum(_compute_segment_lengths(logits) * self.slopes, axis=-1) + self.offset)

    def reset_state(self) -> None:
        """Restore f(x) = x."""
        self.slopes.assign(ops.ones(self.slopes.shape))
        self.offset.assign(0.0)

    def adapt(self, logits: Array, is_correct: Array, weights: Array | None = None) -> None:
        """Fit f by penalized maximum likelihood.

        Args:
            logits: [predictions].
            is_correct: [predictions], whether each prediction was correct.
            weights: [predictions], of any scale and sign. They are scaled to sum to the effective sample size,
                (Σw)² / Σw², which is taken as 0 unless Σw > 0. Default: all 1.
        """
        from scipy.optimize import minimize  # Imported late, since it would delay every prediction.
        from scipy.special import expit

        weights = np.ones(len(logits)) if weights is None else np.asarray(weights, np.float64)
        weights = weights * max(weights.sum(), 0.0) / (weights @ weights or 1.0)
        segment_lengths = ops.convert_to_numpy(_compute_segment_lengths(logits.astype(np.float32)))
        design_matrix = np.column_stack([segment_lengths, np.ones(len(logits))])
        identity = np.append(np.ones(_SEGMENT_COUNT), 0.0)
        slope_differences = np.diff(np.eye(len(identity))[:-1], axis=0)
        penalty = _IDENTITY_PENALTY * np.eye(len(identity))
        penalty += _CURVATURE_PENALTY * slope_differences.T @ slope_differences

        def compute_cost_and_gradient(parameters: Array) -> tuple[float, Array]:
            calibrated = design_matrix @ parameters
            deviation = parameters - identity
            cross_entropy = weights @ (np.logaddexp(0, calibrated) - is_correct * calibrated)
            gradient = design_matrix.T @ (weights * (expit(calibrated) - is_correct))
            return cross_entropy + deviation @ penalty @ deviation / 2, gradient + penalty @ deviation

        bounds = [(_MIN_SLOPE, None)] * _SEGMENT_COUNT + [(None, None)]
        parameters = minimize(compute_cost_and_gradient, identity, jac=True, bounds=bounds, method="L-BFGS-B").x
        self.slopes.assign(parameters[:-1])
        self.offset.assign(parameters[-1])

    def compute_output_shape(self, logits_shape: Shape) -> Shape:
        return logits_shape


def _compute_segment_lengths(logits: Tensor) -> Tensor:
    """Return the signed length of the interval from 0 to each logit between each two knots, [..., segments]."""
    starts = _KNOTS[:-1]
    ends = _KNOTS[1:]
    return ops.minimum(ops.maximum(ops.expand_dims(logits, -1), starts), ends) - np.clip(np.float32(0), starts, ends)
