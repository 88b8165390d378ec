"""Validation of the arrays of one full event, as PUPPI and SoftKiller take them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array


class TrackFlags(NamedTuple):
    """Which particles are tracks, and which are tracks of the leading vertex. Both are [particles]."""

    is_track: Array
    is_leading_track: Array


def validate_p4(p4: ArrayLike) -> Array:
    """Return `p4` as float64 [particles, 4]. Raises `InputError` for another shape or a non-finite value."""
    p4 = np.asarray(p4, dtype=np.float64)
    if p4.ndim != 2 or p4.shape[1] != 4:
        raise InputError(f"'p4' must be one event, as [particles, 4] (px, py, pz, E), but has shape {p4.shape}")
    if not np.isfinite(p4).all():
        raise InputError("NaN or infinite value in 'p4'")
    return p4


def validate_track_flags(particle_count: int, charged: ArrayLike | None, leading: ArrayLike | None) -> TrackFlags:
    """Return the flags, without the `leading` flag of neutral particles, which is truth information."""
    is_track = np.asarray(charged, dtype=bool)
    is_leading = np.asarray(leading, dtype=bool)
    if not is_track.shape == is_leading.shape == (particle_count,):
        raise InputError(
            f"'charged' and 'leading' must have one flag for each of the {particle_count} particles, "
            f"but have shapes {is_track.shape} and {is_leading.shape}"
        )
    return TrackFlags(is_track, is_track & is_leading)
