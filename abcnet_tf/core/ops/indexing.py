"""Gathers with indices that are known to be in range."""

from importlib import import_module

import keras
from keras import ops

from abcnet_tf.core.types import Tensor


def get_index_dtype() -> str:
    """Return the dtype for index arithmetic. TensorFlow computes on int32 tensors on the host, even on a GPU."""
    return "int64" if keras.backend.backend() == "tensorflow" else "int32"


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values[indices]`, for `indices` from 0 to `len(values) - 1`.

    `ops.take` also wraps negative indices, which under TensorFlow adds eight operations to each gather.
    """
    if keras.backend.backend() == "tensorflow":
        return import_module("tensorflow").gather(values, indices)
    return ops.take(values, indices, axis=0)


def get_axis_length(values: Tensor, axis: int) -> Tensor:
    """Return the length of `axis`: an integer if it is static, and otherwise a scalar tensor."""
    length = values.shape[axis]
    return ops.shape(values)[axis] if length is None else length


def compute_flat_indices(slots: Tensor) -> Tensor:
    """Convert `slots` [batch, slots], which index each event's slots, to indices into [batch * slots]."""
    dtype = get_index_dtype()
    batch_size, slot_count = ops.shape(slots)
    offsets = ops.arange(batch_size, dtype=dtype) * ops.cast(slot_count, dtype)
    return ops.cast(slots, dtype) + ops.expand_dims(offsets, -1)


def gather_slots(values: Tensor, flat_indices: Tensor) -> Tensor:
    """Gather from `values` [batch, slots, features] at the result of `compute_flat_indices`."""
    return gather_rows(ops.reshape(values, [-1, values.shape[-1]]), flat_indices)
