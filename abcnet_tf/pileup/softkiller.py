"""SoftKiller, with the settings of the ABCNet paper."""

import numpy as np
from numpy.typing import ArrayLike

from abcnet_tf.core import kinematics
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array
from abcnet_tf.pileup.validation import validate_p4, validate_track_flags


def softkiller_threshold(p4: ArrayLike, *, cell: float = 0.4, max_rapidity: float = 4.0) -> float:
    """Compute the pT cut that empties half the cells of a rapidity-φ grid over one full event.

    Args:
        p4: [particles, 4], as px, py, pz, E in GeV.
        cell: The approximate side length of a cell. Each axis is divided into an integer number of cells.
        max_rapidity: The limit of the grid. If it exceeds the particles' acceptance, empty cells lower the cut.

    Returns:
        The median of the cells' max pT, in GeV. It is 0 if most cells are empty, as is usual without pileup.
    """
    if not 0 < cell <= min(2 * max_rapidity, 2 * np.pi):
        raise InputError(f"SoftKiller requires 0 < cell ≤ min(2 max_rapidity, 2π); found {cell=}, {max_rapidity=}")
    p4 = validate_p4(p4)
    row_count = round(2 * max_rapidity / cell)
    column_count = round(2 * np.pi / cell)
    row = np.floor((kinematics.compute_rapidity(p4) / max_rapidity + 1) / 2 * row_count).astype(int)
    column = np.floor(kinematics.compute_phi(p4) / (2 * np.pi) * column_count).astype(int) % column_count
    is_inside = (row >= 0) & (row < row_count)
    max_pt = np.zeros(row_count * column_count)
    np.maximum.at(max_pt, (row * column_count + column)[is_inside], kinematics.compute_pt(p4)[is_inside])
    return float(np.sort(max_pt)[len(max_pt) // 2])


def softkiller_weights(
    p4: ArrayLike,
    charged: ArrayLike | None = None,
    leading: ArrayLike | None = None,
    *,
    cell: float = 0.4,
    max_rapidity: float = 4.0,
) -> Array:
    """Compute the SoftKiller decisions of one full event.

    With `charged` and `leading`, tracks get 1 or 0 by their vertex, and SoftKiller runs on the neutral particles
    only. That is the stronger baseline.

    Args:
        p4: [particles, 4], as px, py, pz, E in GeV.
        charged: [particles], true for tracks.
        leading: [particles], true for the leading vertex. It is read for tracks only.
        cell: As for `softkiller_threshold`.
        max_rapidity: As for `softkiller_threshold`.

    Returns:
        [particles]: 1 where pT is strictly above `softkiller_threshold`, otherwise 0.

    Example:
        >>> weights = softkiller_weights(p4, charged, vertex == 0)
    """
    p4 = validate_p4(p4)
    if charged is None and leading is None:
        charged = np.zeros(len(p4), dtype=bool)
        leading = charged
    is_track, is_leading_track = validate_track_flags(len(p4), charged, leading)
    threshold = softkiller_threshold(p4[~is_track], cell=cell, max_rapidity=max_rapidity)
    return np.where(is_track, is_leading_track, kinematics.compute_pt(p4) > threshold).astype(float)
