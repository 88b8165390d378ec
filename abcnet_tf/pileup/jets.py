"""Jet observables from per-particle weights."""

import numpy as np
from numpy.typing import ArrayLike

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.selection import get_slot_indices

JET_COUNT = 2


def reweighted(events: Events, weights: ArrayLike) -> Array:
    """Multiply each particle's four-momentum by its weight.

    Args:
        events: Events with `p4`.
        weights: A scalar; [particles], such as the column `puppi_weight`; or [events, slots], such as a
            prediction's `score`. NaN counts as 0.

    Returns:
        The weighted four-momenta, [particles, 4].
    """
    weights = np.asarray(weights, dtype=np.float64)
    particle_count = events.counts.sum()
    if weights.shape not in ((), (particle_count,)):
        slot = get_slot_indices(events)
        slot_count = slot.max(initial=-1) + 1
        if weights.ndim != 2 or len(weights) != len(events) or weights.shape[1] < slot_count:
            raise InputError(
                f"`weights` must be a scalar, [{particle_count}] or [{len(events)}, at least {slot_count}], "
                f"but has shape {weights.shape}"
            )
        weights = weights[events.event_of_particle, slot]
    return events.particles["p4"] * np.nan_to_num(weights)[..., None]


def corrected_jets(events: Events, weights: ArrayLike) -> Columns:
    """Compute the reco jets as sums of `reweighted` particles.

    Args:
        events: Events with `p4` and `reco_jet`.
        weights: As for `reweighted`.

    Returns:
        `jet_pt` and `jet_mass`, [events, 2], and `dijet_mass`, [events]. They are NaN where a jet is missing.

    Example:
        >>> abcnet = corrected_jets(events, abcnet_tf.predict("pileup", events)["score"])  # doctest: +SKIP
        >>> puppi = corrected_jets(events, events.particles["puppi_weight"])
    """
    return _compute_observables(events, reweighted(events, weights), "reco_jet")


def true_jets(events: Events) -> Columns:
    """Compute the truth jets.

    Args:
        events: Events with `p4` and `truth_jet`.

    Returns:
        The same columns as `corrected_jets`.
    """
    return _compute_observables(events, events.particles["p4"], "truth_jet")


def _compute_observables(events: Events, p4: Array, jet_column: str) -> Columns:
    if jet_column not in events.particles:
        raise InputError(f"the events have no '{jet_column}', the index of each particle's jet")
    is_member = events.particles[jet_column][:, None] == np.arange(JET_COUNT)
    has_particles = events.sum_per_event(is_member) > 0
    jets = np.where(has_particles[..., None], events.sum_per_event(is_member[..., None] * p4[:, None]), np.nan)
    return {
        "jet_pt": kinematics.compute_pt(jets),
        "jet_mass": kinematics.compute_mass(jets),
        "dijet_mass": kinematics.compute_mass(jets.sum(axis=1)),
    }
