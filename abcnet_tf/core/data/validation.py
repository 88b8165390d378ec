"""The validation of events that every task needs."""

from dataclasses import replace

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.provenance import CARRIED
from abcnet_tf.core.errors import InputError, reject_events
from abcnet_tf.core.types import Array


def validate_momenta(events: Events) -> Events:
    """Return the events with `p4` in float32. Raises an `InputError` for non-finite or unphysical four-momenta."""
    if "p4" not in events.particles:
        raise InputError("has no four-momenta ('p4')")
    p4 = events.particles["p4"]
    if p4.shape[1:] != (4,) or p4.dtype.kind not in "fiu":
        raise InputError(f"'p4' must be four numbers a particle (px, py, pz, E), but is {p4.dtype} of shape {p4.shape}")
    with np.errstate(over="ignore"):
        p4 = p4.astype(np.float32, copy=False)
    events = replace(events, particles={**events.particles, "p4": p4})
    require_finite_inputs(events)
    momentum = _compute_norms(p4[:, :3])
    # Detectors may measure a little less energy than momentum, but not half. Along the beam pz is nearly the energy,
    # so the wrong order shows only in that every first component could be the energy.
    is_energy_first = (p4[:, 0] >= 0).all() and (p4[:, 0] >= 0.99 * _compute_norms(p4[:, 1:])).all()
    if (is_unphysical := p4[:, 3] < (0.9999 if is_energy_first else 0.5) * momentum).any():
        cause = "the energy comes first" if is_energy_first else "a particle's energy is far below its momentum"
        reject_events(events.sum_per_event(is_unphysical), f"{cause}; four-momenta must be px, py, pz, E")
    return events


def require_finite_inputs(events: Events) -> None:
    """The same as `Events.require_finite`, but carried columns are not checked."""
    used = {name: column for name, column in events.per_event.items() if not name.startswith(CARRIED)}
    replace(events, per_event=used).require_finite()


def _compute_norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
