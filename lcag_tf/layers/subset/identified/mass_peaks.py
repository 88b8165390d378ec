"""The compatibility of a measured mass with the masses of known particles."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf import species
from lcag_tf.layers.base import register_serializable
from lcag_tf.ops.tensors import add_last_axis, cast_to_float

_MIN_RELATIVE_WIDTH = 3e-4


@register_serializable
class MassPeaks(keras.layers.Layer):
    """For each particle, ln(1 + exp(−z² / 2) / σ) / 3 with z = ln(m / M) / (s σ), or 0 if the absolute charge differs.

    That is the log likelihood ratio of a Gaussian peak on a flat background. σ is the resolution, and s is a learned
    factor for each particle.

    Args:
        pdg_ids: The particles. M is their mass in the PDG's table.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> MassPeaks([111, 421])(np.array([0.135, 1.86]), np.full(2, 0.01), np.zeros(2)).shape
        TensorShape([2, 2])
    """

    def __init__(self, pdg_ids: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pdg_ids = tuple(pdg_ids)
        masses = species.get_masses(self.pdg_ids)
        if not masses.all():
            raise ValueError(f"`pdg_ids` must be particles with a known, non-zero mass. Received: pdg_ids={pdg_ids}")
        self.charges = np.abs(species.get_charges(self.pdg_ids)).astype(np.float32)
        self.log_masses = self.add_weight(masses.shape, "zeros", trainable=False, name="log_masses")
        self.log_masses.assign(np.log(masses))
        self.log_widths = self.add_weight(masses.shape, "zeros", name="log_widths")
        self.built = True

    def call(self, mass: Tensor, resolution: Tensor, charge: Tensor) -> Tensor:
        """Evaluate each particle's peak.

        Args:
            mass: m in GeV, of any shape.
            resolution: The relative error of `mass`, of the same shape.
            charge: In units of e, of the same shape.

        Returns:
            [..., particles].
        """
        width = add_last_axis(ops.sqrt(ops.square(resolution) + _MIN_RELATIVE_WIDTH**2))
        chi_squared = ops.minimum(ops.square((add_last_axis(ops.log(mass)) - self.log_masses) / width), 1e3)
        height = cast_to_float(add_last_axis(ops.abs(charge)) == self.charges) / width
        exponent = ops.maximum(chi_squared * (-0.5 * ops.exp(-2 * self.log_widths)), -30.0)
        return ops.log(1 + height * ops.exp(exponent)) / 3
