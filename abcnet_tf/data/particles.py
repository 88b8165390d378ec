"""The validation of events with a label for each particle."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, reject_events
from abcnet_tf.core.io.event_files import MAX_COUNT
from abcnet_tf.core.types import Array
from abcnet_tf.data.clouds import validate_cloud
from abcnet_tf.data.selection import has_pileup_inputs, is_scored


class _ColumnType(NamedTuple):
    dtype: type[np.generic]
    min_value: int
    max_value: int


_PARTICLE_COLUMNS = {
    "charged": _ColumnType(np.bool_, 0, 1),
    "puppi_weight": _ColumnType(np.float32, 0, 1),
    "sk_weight": _ColumnType(np.float32, 0, 1),
    "truth_jet": _ColumnType(np.int8, -1, 1),
    "reco_jet": _ColumnType(np.int8, -1, 1),
    "scored": _ColumnType(np.bool_, 0, 1),
    "slot": _ColumnType(np.int32, 0, MAX_COUNT),
}


def validate_particles(events: Events) -> Events:
    """Convert the columns of per-particle data to the types that models take, or raise an `InputError`.

    The events gain the column `scored`, which remains if `reco_jet` is lost in a merge with events without jets.
    """
    events = validate_cloud(events)
    particles = dict(events.particles)
    per_event = dict(events.per_event)
    for name in [name for name in _PARTICLE_COLUMNS if name in particles]:
        expected = _PARTICLE_COLUMNS[name]
        values = require_scalars(name, particles[name], "particle").astype(np.float64)
        is_integer = expected.dtype is not np.float32
        is_invalid = (values < expected.min_value) | (values > expected.max_value) | (is_integer & (values % 1 != 0))
        kind = "an integer" if is_integer else "a number"
        cause = f"'{name}' is not {kind} from {expected.min_value} to {expected.max_value}"
        reject_events(events.sum_per_event(is_invalid), cause)
        particles[name] = values.astype(expected.dtype)
    if "npu" in per_event:
        per_event["npu"] = require_scalars("npu", per_event["npu"], "event").astype(np.float32)
        reject_events(per_event["npu"] < 0, "'npu' is negative")
    if "slots" in per_event:
        widths = require_scalars("slots", per_event["slots"], "event")
        reject_events((widths < 0) | (widths > MAX_COUNT), f"'slots' is not a number from 0 to {MAX_COUNT}")
        per_event["slots"] = widths.astype(np.int32)
    events = replace(events, particles=particles, per_event=per_event)
    return replace(events, particles={**particles, "scored": is_scored(events)})


def require_scalars(name: str, values: Array, row_name: str) -> Array:
    """Return the column `name` as a vector, or raise an `InputError` unless it has one number per `row_name`."""
    if values.shape[1:] not in ((), (1,)) or values.dtype.kind not in "fiub":
        raise InputError(
            f"'{name}' must be one number per {row_name}, but is {values.dtype} of shape {list(values.shape)}"
        )
    return values.reshape(len(values))


def tracks_are_known(events: Events) -> bool:
    """Return whether every track's label equals its PUPPI weight, as it does when the labels are vertices."""
    chunks = (chunk.particles for chunk in events.chunks())
    return has_pileup_inputs(events) and all(
        (columns["label"] == columns["puppi_weight"])[columns["charged"]].all() for columns in chunks
    )
