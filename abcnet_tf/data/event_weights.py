"""The weight of each jet or event. It may be negative, as those of next-to-leading-order generators are."""

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, reject_events
from abcnet_tf.core.types import Array

#: Uncertainties come from sums of squared weights, which must neither overflow nor underflow.
_MAX_MAGNITUDE = 1e100


def get_event_weights(events: Events) -> Array:
    """Return the weight of each jet or event, which is 1 by default."""
    return events.per_event["weight"] if "weight" in events.per_event else np.ones(len(events))


def validate_weights(events: Events) -> Events:
    """Convert the column `weight`, if there is one, to float64, or raise an `InputError`."""
    if (weights := events.per_event.get("weight")) is None:
        return events
    if weights.shape[1:] not in ((), (1,)) or weights.dtype.kind not in "fiu":
        raise InputError(f"'weight' must be one number per row, but is {weights.dtype} of shape {list(weights.shape)}")
    weights = weights.ravel().astype(np.float64)
    magnitudes = np.abs(weights)
    reject_events(
        (magnitudes > _MAX_MAGNITUDE) | ((magnitudes > 0) & (magnitudes < 1 / _MAX_MAGNITUDE)),
        f"the weight's magnitude is outside {1 / _MAX_MAGNITUDE:g} to {_MAX_MAGNITUDE:g}",
    )
    return events.with_columns(weight=weights)
