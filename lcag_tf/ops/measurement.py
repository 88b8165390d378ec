"""The measurement errors of tracks and photons, and the mass-constrained fit of pairs."""

import numpy as np
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.ops.momenta import METRIC, Momenta, compute_event_energy
from lcag_tf.ops.sets import make_singletons
from lcag_tf.ops.tensors import add_last_axis, compute_norm, matmul_unrounded

#: The relative momentum error that an error of 1 in `Momenta.jacobian` stands for.
ERROR_UNIT = 0.01
#: The assumed longitudinal and transverse resolutions of a drift chamber, in `ERROR_UNIT`.
_TRACK_RESOLUTIONS = np.array([0.45, 0.2], np.float32)
#: Those of a calorimeter.
_PHOTON_RESOLUTIONS = np.array([3.1, 0.8], np.float32)
#: The max number of standard deviations by which the fit moves a pair's mass.
_MAX_RESIDUAL = 4.0


class Measurement:
    """The leaves of a batch, with their assumed measurement errors.

    Args:
        p4: [batch, leaves, 4], zero on padding.
        charge: [batch, leaves].

    Attributes:
        momenta: The `Momenta` before any fit.
        momentum: [batch, leaves], |p|.
        direction: [batch, leaves, 3], unit vectors.
        pair_mass: [batch, leaves, leaves].
        pair_resolution: [batch, leaves, leaves], the relative error of `pair_mass`.
    """

    def __init__(self, p4: Tensor, charge: Tensor) -> None:
        self.batch_size, self.slot_count = ops.shape(charge)
        p3 = p4[..., :3]
        self.momentum = compute_norm(p3)
        momentum = add_last_axis(self.momentum)
        self.direction = p3 / ops.maximum(momentum, 1e-9)
        resolutions = ops.where(add_last_axis(charge) != 0, _TRACK_RESOLUTIONS, _PHOTON_RESOLUTIONS) * momentum
        longitudinal, transverse = ops.split(add_last_axis(resolutions), 2, axis=2)
        projector = add_last_axis(self.direction) * ops.expand_dims(self.direction, 2)
        velocity = add_last_axis(momentum / ops.maximum(p4[..., 3:], momentum + 1e-9) * self.direction)
        p3_derivatives = longitudinal * projector + transverse * (np.eye(3, dtype="float32") - projector)
        #: [batch, leaves, 3, 4]: the derivative of each leaf's p4 with respect to its three errors.
        self._p4_derivatives = ops.concatenate([p3_derivatives, longitudinal * velocity], axis=-1)
        jacobian = ops.transpose(self._p4_derivatives * METRIC, [0, 3, 2, 1])
        jacobian = ops.reshape(jacobian, [self.batch_size, 4, 3 * self.slot_count])
        self.momenta = Momenta(p4, compute_event_energy(p4), jacobian, ops.zeros_like(jacobian))

        self.pair_mass = self.momenta.compute_pair_mass(self.momenta.compute_mass(p4))
        shape = [self.batch_size, self.slot_count, 3, self.slot_count]
        #: [batch, j, 3, i]: the derivative of ln m of the pair (i, j) with respect to the errors of leaf i.
        self._pair_gradients = ops.reshape(matmul_unrounded(p4, jacobian), shape)
        self._pair_gradients /= ops.expand_dims(ops.square(self.pair_mass), 2) + 1e-12
        variance = ops.sum(ops.square(self._pair_gradients), axis=2)
        self.pair_resolution = ERROR_UNIT * ops.sqrt(variance + ops.swapaxes(variance, 1, 2) + 1e-4)

    def fit_pair_masses(self, pair_probability: Tensor, log_mass: Tensor) -> Momenta:
        """Fit pairs to one mass, to first order.

        Args:
            pair_probability: [batch, leaves, leaves], the probability that a pair has that mass. It scales the fit.
            log_mass: The logarithm of the mass, a scalar.

        Returns:
            The fitted momenta.
        """
        residual = (ops.log(self.pair_mass) - log_mass) / self.pair_resolution
        residual = ops.clip(residual, -_MAX_RESIDUAL, _MAX_RESIDUAL)
        # Summed over j, these are the unit vectors in error space that the fit constrains.
        directions = self._pair_gradients * ops.expand_dims(pair_probability * ERROR_UNIT / self.pair_resolution, 2)
        errors = -ERROR_UNIT * ops.sum(directions * ops.expand_dims(residual, 2), axis=1)
        p4 = self.momenta.p4 + ops.sum(add_last_axis(ops.swapaxes(errors, 1, 2)) * self._p4_derivatives, axis=2)
        identity = ops.expand_dims(make_singletons(ops.ones_like(self.momentum)), 2)
        directions += ops.sum(directions, axis=1, keepdims=True) * identity
        # Each pair's direction is in the rows of both of its leaves, hence the factor 1 / √2.
        constraints = ops.reshape(directions, [self.batch_size, self.slot_count, 3 * self.slot_count]) * 0.5**0.5
        return self.momenta._replace(p4=p4, constraints=constraints)
