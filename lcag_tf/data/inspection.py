"""The quantities that `lcag inspect` reports for decay trees."""

import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.reporting.file_summary import Summary

#: The fraction by which rounding or smearing may put the energy below the momentum.
_ENERGY_TOLERANCE = 0.01


def summarize_trees(summary: Summary, events: Events) -> None:
    """Add a block's leaf counts, depths, ranges and suspect properties to a summary.

    Args:
        summary: The summary of the block's file.
        events: Validated events.
    """
    p4 = events.particles["p4"]
    momentum = np.linalg.norm(p4[:, :3], axis=1)
    summary.count_values("Leaves", events.counts)
    summary.count_values("True trees", np.full(len(events), "lcag" in events), ["absent", "present"].__getitem__)
    if "lcag" in events:
        depths = np.maximum.reduceat(events.pairs["lcag"], np.cumsum(events.counts**2) - events.counts**2)
        summary.count_values("Generations", depths)
    if "topology" in events.per_event and events.per_event["topology"].dtype.kind in "fiu":
        summary.count_values("Topologies", events.per_event["topology"])
    if "pdg_id" in events:
        summary.count_values("Leaf PDG ids", np.abs(events.particles["pdg_id"]))
    masses = {"Leaf mass": kinematics.compute_mass(p4), "Total mass": kinematics.compute_mass(events.sum_per_event(p4))}
    summary.update_ranges({"Leaf momentum": momentum, "Leaf energy": p4[:, 3], **masses})
    if "weight" in events.per_event:
        summary.update_ranges({"Weight": events.per_event["weight"]})
    summary.add_warning("a single leaf", events.counts == 1)
    summary.add_warning("leaves without energy, which may be padding", events.sum_per_event(p4[:, 3] == 0))
    summary.add_warning(
        "leaves with less energy than momentum", events.sum_per_event(p4[:, 3] < (1 - _ENERGY_TOLERANCE) * momentum)
    )
