"""Collider coordinates of tensors. `core.kinematics` has the NumPy equivalents."""

import math

from keras import ops

from abcnet_tf.core.types import Tensor

#: The lower bound of pT, in GeV, which keeps log pT and η finite.
MIN_PT = 1e-3


def wrap_angle(angle: Tensor) -> Tensor:
    """Return the equivalent of `angle` between -π and π."""
    return angle - 2 * math.pi * ops.floor(angle / (2 * math.pi) + 0.5)


def compute_pt_eta_phi(momenta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return pT, η and φ, each [..., 1], of `momenta` [..., 3]. Values and gradients are finite at zero pT."""
    px, py, pz = ops.split(momenta, 3, axis=-1)
    pt_squared = px * px + py * py
    pt = ops.sqrt(ops.maximum(pt_squared, MIN_PT**2))
    return pt, ops.arcsinh(pz / pt), ops.arctan2(py, ops.where(pt_squared > 0, px, 1.0))
