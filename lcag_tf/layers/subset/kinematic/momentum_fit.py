"""A kinematic fit to the event's total four-momentum, for samples in which that is constant."""

from typing import Any

import numpy as np
from keras import ops

from abcnet_tf.core import kinematics
from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Array, Tensor
from lcag_tf.layers.base import MaskedLayer, register_serializable
from lcag_tf.ops.momenta import METRIC, Momenta, compute_event_energy
from lcag_tf.ops.tensors import add_last_axis, compute_norm, compute_safe_sqrt

#: The fit is enabled only if it narrows the true nodes' mass peaks by this fraction.
_MIN_IMPROVEMENT = 0.03
#: The min number of true nodes for that comparison.
_MIN_NODE_COUNT = 1000


@register_serializable
class MomentumFit(MaskedLayer):
    """Shifts the leaves' momenta by the smallest Σ |δp|² / |p|² that gives the event a known total, to first order.

    The leaves' masses are preserved. The momenta are unchanged unless `adapt` has enabled the fit.

    Args:
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> MomentumFit()(np.ones((2, 5, 4)), np.ones((2, 5), bool)).p4.shape
        TensorShape([2, 5, 4])
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.total = self.add_weight((4,), "zeros", trainable=False, name="total")
        self.active = self.add_weight((), "zeros", trainable=False, name="active")
        self.built = True

    def call(self, p4: Tensor, mask: Tensor) -> Momenta:
        """Fit the momenta.

        Args:
            p4: [batch, leaves, 4].
            mask: [batch, leaves], true on real leaves.

        Returns:
            The four-momenta [batch, leaves, 4], with their error model.
        """
        p4 = zero_padding(p4, mask)
        p3 = p4[..., :3]
        leaf_energy = p4[..., 3:]
        energy = compute_event_energy(p4)
        momentum = compute_norm(p3)
        scaled_velocity = p3 * (add_last_axis(momentum) / ops.maximum(leaf_energy, 1e-6 * add_last_axis(energy)))
        zeros = ops.zeros_like(momentum)
        # The gradients of the total px, py, pz and E with respect to the errors, each [batch, errors].
        gradients = [
            ops.concatenate([momentum if axis == component else zeros for axis in range(3)], axis=1)
            for component in range(3)
        ]
        gradients.append(ops.concatenate(ops.unstack(scaled_velocity, 3, axis=-1), axis=1))
        residuals = ops.split(ops.sum(p4, axis=1) - self.total, 4, axis=1)
        directions, distances = _orthonormalize_constraints(gradients, residuals, min_norm=1e-4 * energy)
        constraints = directions * self.active
        errors = ops.clip(ops.sum(constraints * distances, axis=1), -1, 1)
        shift = -ops.stack(ops.split(errors, 3, axis=1), axis=-1) * add_last_axis(momentum)
        energy_squared = ops.square(leaf_energy) + ops.sum(shift * (2 * p3 + shift), axis=-1, keepdims=True)
        fitted = ops.concatenate([p3 + shift, compute_safe_sqrt(energy_squared)], axis=-1)
        jacobian = ops.stack(gradients, axis=1) * METRIC[:, None]
        return Momenta(ops.where(self.active > 0, fitted, p4), energy, jacobian, constraints)

    def adapt(self, p4: Array, mask: Array, nodes: Array) -> None:
        """Store the median total four-momentum, and enable the fit if it narrows the true nodes' mass peaks.

        Args:
            p4: [events, leaves, 4], zero on padding.
            mask: [events, leaves], true on real leaves.
            nodes: [events, nodes, leaves], ones on the leaves of each true node.
        """
        self.total.assign(np.median(p4.sum(axis=1), axis=0))
        self.active.assign(1.0)
        node_sizes = nodes.sum(axis=-1)
        is_inner_node = (node_sizes > 0) & (node_sizes < mask.sum(axis=1, keepdims=True))
        measured_masses = kinematics.compute_mass(nodes @ p4)[is_inner_node]
        fitted_masses = kinematics.compute_mass(nodes @ ops.convert_to_numpy(self(p4, mask).p4))[is_inner_node]
        is_improved = len(measured_masses) >= _MIN_NODE_COUNT and (
            _estimate_peak_width(fitted_masses) < (1 - _MIN_IMPROVEMENT) * _estimate_peak_width(measured_masses)
        )
        self.active.assign(float(is_improved))


def _orthonormalize_constraints(
    gradients: list[Tensor], residuals: list[Tensor], min_norm: Tensor
) -> tuple[Tensor, Tensor]:
    """Apply Gram-Schmidt to linear constraints. Return directions [batch, n, errors] and distances [batch, n, 1]."""
    directions: list[Tensor] = []
    distances: list[Tensor] = []
    for gradient, residual in zip(gradients, residuals, strict=True):
        for direction, distance in zip(directions, distances, strict=True):
            projection = ops.sum(gradient * direction, axis=1, keepdims=True)
            gradient = gradient - projection * direction
            residual = residual - projection * distance
        norm = ops.maximum(add_last_axis(compute_norm(gradient)), min_norm)
        directions.append(gradient / norm)
        distances.append(residual / norm)
    return ops.stack(directions, axis=1), ops.stack(distances, axis=1)


def _estimate_peak_width(masses: Array) -> float:
    """Return the geometric mean of the relative distance to the tenth next mass, each at least 1e-5 (rounding)."""
    log_masses = np.sort(np.log(np.maximum(masses, 1e-12)))
    return float(np.exp(np.log(np.maximum(log_masses[10:] - log_masses[:-10], 1e-5)).mean()))
