"""What the readers of padded arrays share."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from abcnet_tf.core.data.events import CHUNK_ROWS, Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array


def require_numbers(name: str, array: Any, expected_shape: tuple[int | str, ...]) -> None:
    """Raise an `InputError` unless an array or dataset holds numbers of this shape. A string stands for any length."""
    shape = getattr(array, "shape", None)
    if shape is None:
        raise InputError(f"'{name}' is not an array")
    has_shape = len(shape) == len(expected_shape) and all(
        isinstance(expected, str) or actual == expected for actual, expected in zip(shape, expected_shape, strict=True)
    )
    if not has_shape or array.dtype.kind not in "fiub":
        raise InputError(
            f"'{name}' must be numbers of shape [{', '.join(map(str, expected_shape))}], "
            f"but is {array.dtype} of shape {list(shape)}"
        )


def iterate_row_slices(array: Any) -> Iterator[slice]:
    """Split the rows of a padded array into blocks of bounded size, aligned to an HDF5 dataset's chunks."""
    row_count, slot_count = array.shape[:2]
    chunk_rows = (getattr(array, "chunks", None) or (1,))[0]
    step = max(1, CHUNK_ROWS // max(slot_count * chunk_rows, 1)) * chunk_rows
    return (slice(start, min(start + step, row_count)) for start in range(0, row_count, step))


def remove_padding(mask: Array, particles: Mapping[str, Array], per_event: Mapping[str, Array]) -> Events:
    """Return events from padded arrays, with each particle's `slot` and the width of the rows, `slots`."""
    row_count, width = mask.shape
    slots = np.broadcast_to(np.arange(width, dtype=np.int32), mask.shape)
    widths = np.full(row_count, width, np.int32)
    return Events.from_padded(mask, {**particles, "slot": slots}, {**per_event, "slots": widths})
