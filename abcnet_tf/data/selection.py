"""The particles of an event that a model scores, and their slots in the input."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.types import Array


def is_scored(events: Events) -> Array:
    """Return whether a model sees each particle. One in no reco jet is stored only as truth, and would leak it."""
    if "reco_jet" in events.particles:
        return events.particles["reco_jet"] >= 0
    if "scored" in events.particles:
        return events.particles["scored"]
    return np.ones(events.counts.sum(), dtype=bool)


def select_scored(events: Events, names: Sequence[str] | None = None) -> Events:
    """Return the events in memory with only their scored particles, and only the particle columns `names`, if given."""
    is_kept = is_scored(events)
    particles = {name: events.particles[name][is_kept] for name in events.particles if names is None or name in names}
    return replace(events, counts=events.sum_per_event(is_kept).astype(int), particles=particles, pairs={})


def get_slot_indices(events: Events) -> Array:
    """Return each particle's index in its event's row of the input."""
    if "slot" in events.particles:
        return events.particles["slot"]
    return np.arange(events.counts.sum()) - np.repeat(events.starts, events.counts)


def scatter_to_slots(events: Events, values: Array, fill_value: float) -> Array:
    """Return per-particle `values` as [events, slots, ...], in the layout of the input."""
    slots = get_slot_indices(events)
    input_width = events.per_event["slots"].max() if "slots" in events.per_event else 0
    width = max(slots.max(initial=0) + 1, input_width)
    rows = np.full((len(events), width, *values.shape[1:]), fill_value, dtype=values.dtype)
    rows[events.event_of_particle, slots] = values
    return rows


def has_pileup_inputs(events: Events) -> bool:
    """Return whether the events have all inputs of a pileup model."""
    names = ("p4", "charged", "puppi_weight", "sk_weight")
    return all(name in events.particles for name in names) and "npu" in events.per_event
