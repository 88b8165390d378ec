"""Pileup Per Particle Identification (PUPPI), with the settings of the ABCNet paper."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from abcnet_tf.core import kinematics
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array
from abcnet_tf.pileup.validation import validate_p4, validate_track_flags


def puppi_weights(
    p4: ArrayLike,
    charged: ArrayLike,
    leading: ArrayLike,
    npu: float,
    *,
    radius: float = 0.3,
    min_radius: float = 0.02,
    weight_cut: float = 0.1,
    pt_cut: float | None = None,
) -> Array:
    """Compute the PUPPI weights of one full event.

    α = log Σ pT/ΔR, over the leading-vertex tracks with `min_radius` ≤ ΔR ≤ `radius`. The pileup tracks with a
    non-empty cone give the median of α and its left-side RMS σ. A neutral particle above the median has the weight
    erf((α − median) / (σ√2)); one below it, or with an empty cone, has 0. Tracks have 1 or 0, by their vertex.

    If `npu` is 0, every neutral has weight 1. If no pileup track has a non-empty cone, every neutral with a non-empty
    cone has weight 1 before the cuts. In an event with pileup but no leading-vertex track, all weights are 0.

    Args:
        p4: [particles, 4], as px, py, pz, E in GeV.
        charged: [particles], true for tracks.
        leading: [particles], true for the leading vertex. It is read for tracks only.
        npu: The number of pileup collisions.
        radius: The outer radius of the cone, in η and φ.
        min_radius: The inner radius of the cone.
        weight_cut: A neutral's weight is set to 0 if it is below this value.
        pt_cut: A neutral's weight is set to 0 if its weighted pT is below this value. Default: 0.1 + 0.007 `npu` GeV.

    Returns:
        The weights, [particles].

    Example:
        >>> weights = puppi_weights(p4, charged, vertex == 0, npu=140)
    """
    if not (npu >= 0 and 0 < min_radius < radius):
        raise InputError(f"PUPPI requires npu ≥ 0 and 0 < min_radius < radius; found {npu=}, {min_radius=}, {radius=}")
    p4 = validate_p4(p4)
    is_track, is_leading_track = validate_track_flags(len(p4), charged, leading)
    if npu == 0:
        return np.where(is_track, is_leading_track, 1.0)
    cone_sums = _compute_cone_sums(p4, is_leading_track, min_radius, radius)
    has_cone = cone_sums > 0
    pileup_alpha = np.log(cone_sums[has_cone & is_track & ~is_leading_track])
    weights = np.zeros(len(p4))
    weights[has_cone] = _convert_alpha_to_weights(np.log(cone_sums[has_cone]), pileup_alpha)
    min_pt = 0.1 + 0.007 * npu if pt_cut is None else pt_cut
    weights[(weights < weight_cut) | (weights * kinematics.compute_pt(p4) < min_pt)] = 0
    return np.where(is_track, is_leading_track, weights)


def _compute_cone_sums(p4: Array, is_source: Array, min_radius: float, radius: float) -> Array:
    """Return Σ pT/ΔR over the source particles in the cone around each particle."""
    # A KDTree's axes are periodic on [0, boxsize). The η period exceeds the η range plus the cone, so it has no effect.
    # The second modulo maps a tiny negative φ, which the first rounds to 2π, to 0.
    eta = kinematics.compute_eta(p4)
    points = np.stack([eta - eta.min(initial=0), kinematics.compute_phi(p4) % (2 * np.pi) % (2 * np.pi)], axis=1)
    periods = [points[:, 0].max(initial=0) + 2 * radius + 1, 2 * np.pi]
    particle_tree = scipy.spatial.KDTree(points, boxsize=periods, balanced_tree=False, compact_nodes=False)
    source_tree = scipy.spatial.KDTree(points[is_source], boxsize=periods, balanced_tree=False, compact_nodes=False)
    pairs = source_tree.sparse_distance_matrix(particle_tree, radius, output_type="ndarray")
    pairs = pairs[pairs["v"] >= min_radius]
    return np.bincount(pairs["j"], kinematics.compute_pt(p4[is_source])[pairs["i"]] / pairs["v"], minlength=len(p4))


def _convert_alpha_to_weights(alpha: Array, pileup_alpha: Array) -> Array:
    """Return erf((α − median) / (σ√2)) above the median of `pileup_alpha`, and 0 below it."""
    if not len(pileup_alpha):
        return np.ones(len(alpha))
    median = np.median(pileup_alpha)
    left_deviations = median - pileup_alpha[pileup_alpha < median]
    if not len(left_deviations):
        return np.where(alpha > median, 1.0, 0.0)
    return np.asarray(scipy.special.erf(np.maximum(alpha - median, 0) / np.sqrt(2 * np.mean(left_deviations**2))))
