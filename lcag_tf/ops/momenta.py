"""Invariant masses of sets of leaves, and their derivatives with respect to the leaves' measurement errors."""

from typing import NamedTuple

import numpy as np
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.ops.tensors import add_last_axis, compute_dot_products, compute_precise_dot_products, matmul_unrounded

#: The smallest mass that float32 resolves, as a fraction of the event's energy.
MIN_MASS_FRACTION = 5e-4
#: The diagonal of the Minkowski metric for (px, py, pz, E).
METRIC = np.array([-1, -1, -1, 1], np.float32)
_MIN_ENERGY = 1e-12


class Momenta(NamedTuple):
    """The leaves' four-momenta, with a linear model of their measurement errors.

    An event has 3 × leaves *errors*: that of each momentum component, relative to the leaf's |p|.

    Attributes:
        p4: [batch, leaves, 4], zero on padding.
        energy: [batch, 1], the event's energy, from `compute_event_energy`.
        jacobian: [batch, 4, errors], the derivative of `METRIC * p4` of each error's leaf with respect to that error.
        constraints: [batch, n, errors], the directions d that a fit has constrained. Σ d dᵀ projects onto them.
    """

    p4: Tensor
    energy: Tensor
    jacobian: Tensor
    constraints: Tensor

    def compute_mass(self, p4: Tensor) -> Tensor:
        """Return the invariant masses of `p4` [batch, n, 4], with the lower bound of `compute_bounded_mass`."""
        px_squared, py_squared, pz_squared, energy_squared = ops.unstack(ops.square(p4), 4, axis=-1)
        return compute_bounded_mass(energy_squared - px_squared - py_squared - pz_squared, self.energy)

    def compute_pair_mass(self, leaf_mass: Tensor) -> Tensor:
        """Return the mass of each pair of leaves, [batch, leaves, leaves], given `leaf_mass` [batch, leaves]."""
        squares = ops.square(leaf_mass)
        products = compute_precise_dot_products(self.p4 * METRIC, self.p4)
        mass_squared = add_last_axis(squares) + ops.expand_dims(squares, 1) + 2 * products
        return compute_bounded_mass(mass_squared, add_last_axis(self.energy))

    def compute_log_mass_gradient(self, members: Tensor, p4: Tensor, mass: Tensor) -> Tensor:
        """Propagate the errors to the masses of sets.

        Args:
            members: [batch, sets, leaves], ones on each set's leaves.
            p4: [batch, sets, 4], the sets' summed four-momenta.
            mass: [batch, sets], their masses.

        Returns:
            ∂ ln m / ∂ errors after any fit, [batch, sets, errors].
        """
        gradient = matmul_unrounded(p4 / add_last_axis(ops.square(mass)), self.jacobian)
        gradient *= ops.concatenate([members] * 3, axis=-1)
        return gradient - ops.matmul(compute_dot_products(gradient, self.constraints), self.constraints)


def compute_event_energy(p4: Tensor) -> Tensor:
    """Return the energy of each event, [batch, 1], given `p4` [batch, leaves, 4] with zeros on padding.

    The result is positive and bounds every momentum component, even where rounding has left a leaf with E < |p|. So
    all ratios to it are finite.
    """
    return ops.maximum(ops.sum(ops.max(ops.abs(p4), axis=-1), axis=1, keepdims=True), _MIN_ENERGY)


def compute_bounded_mass(mass_squared: Tensor, energy: Tensor) -> Tensor:
    """Return the square root of `mass_squared`, but at least `MIN_MASS_FRACTION` × the event's `energy`."""
    return ops.sqrt(ops.maximum(mass_squared, ops.square(MIN_MASS_FRACTION * energy)))


def encode_log_fraction(fraction: Tensor) -> Tensor:
    """Return the logarithm of a `fraction` that is typically between 0.01 and 1, scaled to about unit size."""
    return (ops.log(ops.maximum(fraction, 1e-4)) + 1.5) / 1.5
