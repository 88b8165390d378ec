"""The validation of jets, and their observables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.provenance import EVENT_INDEX
from abcnet_tf.core.errors import InputError, reject_events
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.clouds import validate_cloud
from abcnet_tf.data.event_weights import get_event_weights

#: The per-event column with each jet's index within its event.
JET_INDEX = "jet_index"
MAX_PARTICLES = 5000
#: The per-event column that counts the constituents which a file lists without momentum.
REMOVED = "removed"
#: The fraction by which a trained range is widened, so that jets from the same distribution fall inside.
_RANGE_MARGIN = 0.02


def validate_jets(events: Events) -> Events:
    """Convert the columns of jets to the types that models take, or raise an `InputError`.

    Jets without ids get id 0, and jets without weights get weight 1, so that files of either kind can be merged.
    """
    if "reco_jet" in events.particles:
        raise InputError("holds whole events with pileup, not single jets")
    particles = {name: column for name, column in events.particles.items() if name not in ("label", "slot")}
    if "p4" in particles and "pdg_id" not in particles:
        particles["pdg_id"] = np.zeros(events.counts.sum(), np.int32)
    per_jet = {JET_INDEX: np.zeros(len(events), np.int32), **events.per_event, "weight": get_event_weights(events)}
    with add_jet_error_context(events.per_event):
        reject_events(events.counts > MAX_PARTICLES, f"a jet has more than {MAX_PARTICLES:,} particles, the limit")
        return validate_cloud(Events(events.counts, particles, per_jet, {}, events.settings))


@contextmanager
def add_jet_error_context(per_jet: Columns) -> Iterator[None]:
    """Replace the row index of an `InputError` by the file's event and jet index, if `per_jet` has those."""
    try:
        yield
    except InputError as error:
        if error.event is None or not per_jet.keys() >= {EVENT_INDEX, JET_INDEX}:
            raise
        location = f"event {per_jet[EVENT_INDEX][error.event]}, jet {per_jet[JET_INDEX][error.event]}"
        raise InputError(f"{location}: {error.cause}", file=error.file) from None


def jet_observables(events: Events) -> Columns:
    """Compute the observables of the sum of each jet's particles.

    Args:
        events: Jets with four-momenta.

    Returns:
        `pt`, `eta`, `mass` and `multiplicity`, each [jets].
    """
    if "p4" not in events:
        raise InputError("has no four-momenta, from which the jets' pT and η are computed")
    jet_p4 = events.by_chunk(lambda chunk: chunk.sum_per_event(chunk.particles["p4"]))
    return {
        "pt": kinematics.compute_pt(jet_p4),
        "eta": kinematics.compute_eta(jet_p4),
        "mass": kinematics.compute_mass(jet_p4),
        "multiplicity": events.counts,
    }


def compute_jet_range(events: Events) -> dict[str, tuple[float, float]]:
    """Return the minimum and maximum of the jets' pT and η, with a margin."""
    if "p4" not in events:
        return {}
    observables = jet_observables(events)
    ranges = {}
    for name in ("pt", "eta"):
        margin = _RANGE_MARGIN * np.ptp(observables[name])
        ranges[name] = (float(observables[name].min() - margin), float(observables[name].max() + margin))
    return ranges


def is_outside_range(events: Events, ranges: Mapping[str, Sequence[float]]) -> Array:
    """Return whether each jet has particles and lies outside the `ranges` of `compute_jet_range`."""
    observables = jet_observables(events) if ranges else {}
    is_outside = np.zeros(len(events), dtype=bool)
    for name, (min_value, max_value) in ranges.items():
        is_outside |= (observables[name] < min_value) | (observables[name] > max_value)
    return is_outside & (events.counts > 0)
