"""The range of events that a per-particle model was trained on."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.types import Array
from abcnet_tf.data.selection import is_scored


class _Quantity(NamedTuple):
    required_input: str
    unit: str


_QUANTITIES = {
    "particles": _Quantity("mask", "particles"),
    "pt": _Quantity("p4", "GeV of summed pT"),
    "npu": _Quantity("npu", "pileup collisions"),
}


def compute_trained_range(events: Events, inputs: Collection[str]) -> dict[str, tuple[float, float]]:
    """Return the range of each quantity that a model with these `inputs` sees, with a margin."""
    ranges = {}
    for name, quantity in _QUANTITIES.items():
        if quantity.required_input in inputs and (
            quantity.required_input == "mask" or quantity.required_input in events
        ):
            values = events.by_chunk(partial(_compute_quantity, name))
            max_value = float(values.max())
            ranges[name] = (max(0.0, float(values.min()) - 5), max_value + 5) if name == "npu" else (0.0, 2 * max_value)
    return ranges


def count_outside_range(events: Events, ranges: Mapping[str, Sequence[float]]) -> dict[str, int]:
    """Return the number of events outside each of the `ranges` of `compute_trained_range`, by its warning."""
    counts = {}
    for name, (min_value, max_value) in ranges.items():
        values = _compute_quantity(name, events)
        interval = f"{min_value:,.0f} to {max_value:,.0f} {_QUANTITIES[name].unit}"
        warning = f"{{count}} of {{total}} events are outside the model's range of {interval}."
        counts[warning] = int(np.count_nonzero((values < min_value) | (values > max_value)))
    return counts


def _compute_quantity(name: str, events: Events) -> Array:
    if name == "npu":
        return events.per_event["npu"]
    return events.sum_per_event(
        is_scored(events) * (kinematics.compute_pt(events.particles["p4"]) if name == "pt" else 1)
    )
