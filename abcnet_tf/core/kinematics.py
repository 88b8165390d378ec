"""Four-vector arithmetic in NumPy. A four-momentum is (px, py, pz, E) along the last axis."""

import numpy as np

from abcnet_tf.core.types import Array


def compute_pt(p4: Array) -> Array:
    """Return the transverse momentum."""
    return np.hypot(p4[..., 0], p4[..., 1])


def compute_phi(p4: Array) -> Array:
    """Return the azimuth, from -π to π."""
    return np.arctan2(p4[..., 1], p4[..., 0])


def compute_eta(p4: Array) -> Array:
    """Return the pseudorapidity, which is large but finite along the beam."""
    return np.arcsinh(p4[..., 2] / np.maximum(compute_pt(p4), 1e-12))


def compute_rapidity(p4: Array) -> Array:
    """Return the rapidity in float64, which is large but finite along the beam."""
    p4 = np.asarray(p4, dtype=np.float64)
    return np.arcsinh(p4[..., 2] / np.maximum(np.hypot(compute_pt(p4), compute_mass(p4)), 1e-12))


def wrap_angle(angle: Array) -> Array:
    """Return the equivalent angle between -π and π."""
    return angle - 2 * np.pi * np.floor(angle / (2 * np.pi) + 0.5)


def compute_delta_r(first: Array, second: Array) -> Array:
    """Return the distance of two four-momenta in η and φ."""
    return np.hypot(compute_eta(first) - compute_eta(second), wrap_angle(compute_phi(first) - compute_phi(second)))


def compute_mass(p4: Array) -> Array:
    """Return the invariant mass in float64, or 0 where rounding makes its square negative."""
    p4 = np.asarray(p4, dtype=np.float64)
    return np.sqrt(np.maximum(p4[..., 3] ** 2 - np.sum(p4[..., :3] ** 2, axis=-1), 0.0))


def make_massless_p4(pt: Array, eta: Array, phi: Array) -> Array:
    """Return the four-momenta of massless particles."""
    return np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), pt * np.cosh(eta)], axis=-1)


def boost(p4: Array, frame: Array, frame_mass: Array) -> Array:
    """Boost `p4` from a particle's rest frame into the frame in which that particle has the four-momentum `frame`."""
    energy = (np.einsum("...i,...i->...", p4, frame) / frame_mass)[..., None]
    longitudinal = (p4[..., 3:] + energy) / (frame[..., 3:] + frame_mass[..., None])
    return np.concatenate([p4[..., :3] + longitudinal * frame[..., :3], energy], axis=-1)
