"""Detecting momenta in MeV where GeV is expected, and the reverse."""

from collections.abc import Mapping, Sequence

import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array
from abcnet_tf.data.selection import is_scored

#: No jet or particle at the LHC has a pT above the beam energy, in GeV.
BEAM_ENERGY = 7000.0
_UNIT_HINT = "give --unit MeV, or --unit GeV if the values are right"


def compute_event_pt(events: Events) -> Array:
    """Return each jet's pT or, for per-particle data, the scalar sum of the pT of each event's scored particles."""

    def compute_chunk_pt(chunk: Events) -> Array:
        if "scored" in chunk.particles:
            return chunk.sum_per_event(is_scored(chunk) * kinematics.compute_pt(chunk.particles["p4"]))
        return kinematics.compute_pt(chunk.sum_per_event(chunk.particles["p4"]))

    return events.by_chunk(compute_chunk_pt)


def compute_median_pt(events: Events) -> float:
    """Return the median `compute_event_pt` of the events that have particles, of which there must be some."""
    return float(np.median(compute_event_pt(events)[events.counts > 0]))


def check_unit(events: Events, trained_range: Mapping[str, Sequence[float]]) -> None:
    """Raise an `InputError` if most events are in MeV and a model's `trained_range` is in GeV, or the reverse."""
    if "pt" not in trained_range or "p4" not in events or not events.counts.any():
        return
    min_pt, max_pt = trained_range["pt"]
    median_pt = compute_median_pt(events)
    evidence = f"the median pT is {median_pt:,.0f}, and the model was trained on {max(min_pt, 0):,.0f} to {max_pt:,.0f}"
    if median_pt > max(BEAM_ENERGY, 5 * max_pt) and "unit" not in events.settings:
        raise InputError(f"seems to be in MeV, not GeV: {evidence}; {_UNIT_HINT}")
    if min_pt > BEAM_ENERGY and median_pt < min_pt / 50:
        raise InputError(f"seems to be in GeV, and the model's training data in MeV: {evidence}; train with --unit MeV")


def check_same_unit(median_pts: Mapping[str, float]) -> None:
    """Raise an `InputError` if one file is in MeV and another in GeV, given each file's `compute_median_pt`."""
    files = sorted((file for file, pt in median_pts.items() if pt > 0), key=median_pts.__getitem__)
    if files and median_pts[files[-1]] > max(BEAM_ENERGY, 100 * median_pts[files[0]]):
        raise InputError(
            f"seems to be in MeV, and {files[0]} in GeV: their median pT is {median_pts[files[-1]]:,.0f} and "
            f"{median_pts[files[0]]:,.0f}; convert one of them, or give --unit GeV if the values are right",
            file=files[-1],
        )
