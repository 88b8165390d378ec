"""A user's own features: `features` of each particle, and `globals` of each jet or event."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, format_names
from abcnet_tf.core.types import Array, Columns

#: For each column of features, the setting that names them.
FEATURE_SETTINGS = {"features": "particle_features", "globals": "jet_features"}
_DESCRIPTIONS = {"features": "features per particle", "globals": "global features"}


def validate_features(events: Events) -> Events:
    """Convert any `features` and `globals` to float32 [rows, features], or raise an `InputError`."""

    def cast_column(columns: Mapping[str, Array], name: str) -> Columns:
        if name not in columns:
            return dict(columns)
        values = columns[name][:, None] if columns[name].ndim == 1 else columns[name]
        if values.ndim != 2 or values.dtype.kind not in "fiub":
            raise InputError(f"'{name}' must be rows of numbers, but is {values.dtype} of shape {list(values.shape)}")
        names = events.settings.get(FEATURE_SETTINGS[name])
        if names and len(names) != values.shape[1]:
            raise InputError(f"has {values.shape[1]} {_DESCRIPTIONS[name]}, but names {len(names)}: {list(names)}")
        with np.errstate(over="ignore"):
            return {**columns, name: values.astype(np.float32, copy=False)}

    return replace(
        events, particles=cast_column(events.particles, "features"), per_event=cast_column(events.per_event, "globals")
    )


def count_features(events: Events, column: str) -> int:
    """Return the number of features in `column`, "features" or "globals"; 0 if the events do not have it."""
    return events[:1].padded([column])[column].shape[-1] if column in events else 0


def check_features(events: Events, column: str, expected_count: int, expected_names: Sequence[str]) -> None:
    """Raise an `InputError` unless the events have exactly the features that a model takes.

    Args:
        events: Validated events.
        column: "features" or "globals".
        expected_count: The number of features that the model takes in `column`, which may be 0.
        expected_names: Their names, if the model records any.
    """
    actual_count = count_features(events, column)
    actual_names = list(events.settings.get(FEATURE_SETTINGS[column], ())) if actual_count else []
    option = "--" + FEATURE_SETTINGS[column].replace("_", "-")
    if actual_count and not expected_count:
        actual = (
            f"the features {format_names(actual_names)}" if actual_names else f"{actual_count} {_DESCRIPTIONS[column]}"
        )
        raise InputError(
            f"has {actual}, which the model does not take; fine-tune it on them with `train --from`, "
            f"or leave them out with --ignore {column}"
        )
    if expected_names and (actual_count != expected_count or actual_names not in ([], list(expected_names))):
        raise InputError(
            f"has the features {format_names(actual_names)}, but the model takes {format_names(expected_names)}, "
            f"in this order; give {option} {','.join(expected_names)}"
        )
    if actual_count != expected_count:
        raise InputError(f"has {actual_count} {_DESCRIPTIONS[column]}, but the model takes {expected_count}")
