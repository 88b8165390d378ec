"""Conversion between padded batches and lists of rows, with dynamic or with static shapes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, get_args

import keras
from keras import ops

from abcnet_tf.core.ops.backend import has_gpu, is_compiling_with_xla
from abcnet_tf.core.ops.indexing import gather_rows, get_axis_length, get_index_dtype
from abcnet_tf.core.types import Tensor

ShapeMode = Literal["dynamic", "portable", "static"]

#: The modes of the active `force_shape_mode` blocks, innermost last. Worker threads must see them, too.
_forced_modes: list[ShapeMode] = []


def supports_dynamic_shapes() -> bool:
    """Return whether the calling code may create tensors whose shape depends on tensor values.

    The result is false under JAX, inside a `jit_compile=True` function, and if a GPU is visible. It depends on the
    calling context, so query it in a layer's `call`, never in `__init__` or `build`.
    """
    if keras.backend.backend() != "tensorflow" or is_compiling_with_xla():
        return False
    return _forced_modes[-1] != "static" if _forced_modes else not has_gpu()


def requires_portable_ops() -> bool:
    """Return whether the caller is traced for ONNX, so that optimizations for TensorFlow's kernels do not apply."""
    return _forced_modes[-1:] == ["portable"]


@contextmanager
def force_shape_mode(mode: ShapeMode) -> Iterator[None]:
    """Select the dynamic or the static path in all threads, regardless of the device.

    XLA and JAX cannot run the dynamic path and always use the static one. A function that is already traced, such
    as that of an earlier `model.predict`, keeps its path.

    Args:
        mode: "dynamic", "static", or "portable": the dynamic path with `top_k`, which suits ONNX Runtime.
    """
    if mode not in get_args(ShapeMode):
        raise ValueError(f"`mode` must be 'dynamic', 'portable' or 'static'. Received: mode={mode!r}")
    _forced_modes.append(mode)
    try:
        yield
    finally:
        _forced_modes.pop()


def round_to_bucket_size(size: int) -> int:
    """Round an axis length up to 1, 2, 3, 4, 6, 8, 12, ..., which limits the number of shapes that XLA compiles."""
    step = 2 ** max(size.bit_length() - 2, 0)
    return int(-(-size // step) * step)


def zero_padding(values: Tensor, mask: Tensor) -> Tensor:
    """Return `values` [..., features] with zeros where `mask` [...] is false. NaN is replaced, too."""
    zeros = ops.zeros_like(values)  # On a CPU, `where` is many times slower if it has to broadcast.
    return ops.where(ops.logical_or(ops.expand_dims(mask, -1), ops.zeros_like(values, "bool")), values, zeros)


def reduce_extremum(reduction: Callable[..., Tensor], values: Tensor, axis: int) -> Tensor:
    """Apply `ops.max` or `ops.min` to `values` that may be empty. `initial` costs a pass, so only those get it."""
    return reduction(values, axis=axis, initial=0 if 0 in values.shape else None)


def reduce_max_with_gradient(values: Tensor, axis: int) -> Tensor:
    """Return the maximum along a static `axis`, with a gradient that is finite under XLA too.

    The gradient of `ops.max` divides by the number of values that equal the result. XLA may recompute the values with
    other rounding, so that none does. An index avoids that comparison.
    """
    if not is_compiling_with_xla():
        return reduce_extremum(ops.max, values, axis)
    is_max = ops.one_hot(
        ops.argmax(ops.stop_gradient(values), axis=axis), values.shape[axis], axis=axis, dtype=values.dtype
    )
    return ops.sum(values * is_max, axis=axis)


class Packing(ABC):
    """Converts between the padded layout [batch, slots, features] and the packed layout [rows, features].

    Use `create_packing`, which selects the subclass. Neither has weights, and both give the same results.

    Args:
        mask: [batch, slots], true on real slots.

    Attributes:
        batch_size: The number of events, as an integer or a scalar tensor.
        slot_count: The number of slots per event, as an integer or a scalar tensor.
        flat_indices: int32 [rows], the index of each row in the flattened [batch * slots] layout.
        event_indices: int32 [rows], the event of each row.
        row_indices: int32 [batch * slots], the row of each slot. For padding it is an arbitrary valid row.
        row_mask: [rows], true on real rows, or None if all rows are real. Statistics over rows must apply it.
    """

    flat_indices: Tensor
    event_indices: Tensor
    row_indices: Tensor
    row_mask: Tensor

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.batch_size, self.slot_count = ops.shape(mask)

    @abstractmethod
    def pack_rows(self, padded: Tensor) -> Tensor:
        """[batch, slots, features] → [rows, features]. No value of the padding reaches the result."""

    @abstractmethod
    def unpack_rows(self, rows: Tensor) -> Tensor:
        """[rows, features] → [batch, slots, features], with zeros on padding."""

    def unpack_constant_rows(self, rows: Tensor) -> Tensor:
        """`unpack_rows` for `rows` that need no gradient, which can be faster."""
        return self.unpack_rows(rows)

    @abstractmethod
    def broadcast_to_rows(self, per_event: Tensor) -> Tensor:
        """[batch, features] → [rows, features]: each row gets the values of its event."""

    @abstractmethod
    def sum_per_event(self, rows: Tensor) -> Tensor:
        """[rows, features] → [batch, features]: the sum over each event's real rows, accumulated in float32."""

    @abstractmethod
    def mask_rows(self, rows: Tensor) -> Tensor:
        """Return `rows` [rows, features] with zeros in any rows that hold padding."""

    @abstractmethod
    def compute_slot_indices(self) -> Tensor:
        """Return each row's slot in its event, [rows], in the dtype of `get_index_dtype`."""

    @abstractmethod
    def find_rows(self, slots: Tensor) -> Tensor:
        """Convert `slots` [..., rows], each a real slot of its row's event, to row indices."""

    def count_per_event(self) -> Tensor:
        """Return the number of real slots of each event, float32 [batch, 1]."""
        return ops.sum(ops.cast(self.mask, "float32"), axis=1, keepdims=True)

    def average_per_event(self, rows: Tensor) -> Tensor:
        """[rows, features] → [batch, features]: the mean over each event's real rows, or 0 if it has none."""
        return self.sum_per_event(rows) / ops.cast(ops.maximum(self.count_per_event(), 1.0), rows.dtype)


class DynamicPacking(Packing):
    """One row per real slot. No work is spent on padding, but the row count depends on the values of `mask`."""

    def __init__(self, mask: Tensor) -> None:
        super().__init__(mask)
        flat_mask = ops.reshape(mask, [-1])
        self.flat_indices = ops.cast(ops.nonzero(flat_mask)[0], "int32")
        self.event_indices = self.flat_indices // self.slot_count
        self.row_indices = ops.maximum(ops.cumsum(ops.cast(flat_mask, "int32")) - 1, 0)
        self.row_mask = None
        # The fast, sorted segment sum ends at the last event that has rows, so an extra event gets a row of zeros.
        self._segment_ids = ops.concatenate([self.event_indices, ops.reshape(self.batch_size, [1])])

    def pack_rows(self, padded: Tensor) -> Tensor:
        return gather_rows(ops.reshape(padded, [-1, get_axis_length(padded, -1)]), self.flat_indices)

    def unpack_rows(self, rows: Tensor) -> Tensor:
        width = get_axis_length(rows, -1)
        flat = ops.scatter(ops.expand_dims(self.flat_indices, -1), rows, [self.batch_size * self.slot_count, width])
        return ops.reshape(flat, [self.batch_size, self.slot_count, width])

    def unpack_constant_rows(self, rows: Tensor) -> Tensor:
        # A gather is several times faster than a scatter, but its gradient is slower.
        indices = ops.cast(self.mask, "int32") * ops.reshape(self.row_indices + 1, [self.batch_size, self.slot_count])
        return gather_rows(ops.pad(rows, [[1, 0], [0, 0]]), indices)

    def broadcast_to_rows(self, per_event: Tensor) -> Tensor:
        return gather_rows(per_event, self.event_indices)

    def sum_per_event(self, rows: Tensor) -> Tensor:
        sums = ops.segment_sum(ops.pad(ops.cast(rows, "float32"), [[0, 1], [0, 0]]), self._segment_ids, sorted=True)
        return ops.cast(ops.reshape(sums[:-1], [-1, get_axis_length(rows, -1)]), rows.dtype)

    def mask_rows(self, rows: Tensor) -> Tensor:
        return rows

    def compute_slot_indices(self) -> Tensor:
        return ops.cast(self.flat_indices - self.event_indices * self.slot_count, get_index_dtype())

    def find_rows(self, slots: Tensor) -> Tensor:
        return gather_rows(self.row_indices, slots + ops.cast(self.event_indices * self.slot_count, slots.dtype))


class StaticPacking(Packing):
    """One row per slot, padding included. Shapes depend only on the shape of `mask`, as XLA requires."""

    def __init__(self, mask: Tensor) -> None:
        super().__init__(mask)
        self.flat_indices = ops.arange(self.batch_size * self.slot_count, dtype="int32")
        self.event_indices = self.flat_indices // self.slot_count
        self.row_indices = self.flat_indices
        self.row_mask = ops.reshape(mask, [-1])

    def pack_rows(self, padded: Tensor) -> Tensor:
        return self.mask_rows(ops.reshape(padded, [-1, get_axis_length(padded, -1)]))

    def unpack_rows(self, rows: Tensor) -> Tensor:
        return ops.reshape(self.mask_rows(rows), [self.batch_size, self.slot_count, get_axis_length(rows, -1)])

    def broadcast_to_rows(self, per_event: Tensor) -> Tensor:
        width = get_axis_length(per_event, -1)
        padded = ops.broadcast_to(ops.expand_dims(per_event, 1), [self.batch_size, self.slot_count, width])
        return ops.reshape(padded, [-1, width])

    def sum_per_event(self, rows: Tensor) -> Tensor:
        return ops.cast(ops.sum(self.unpack_rows(ops.cast(rows, "float32")), axis=1), rows.dtype)

    def mask_rows(self, rows: Tensor) -> Tensor:
        return zero_padding(rows, self.row_mask)

    def compute_slot_indices(self) -> Tensor:
        slots = ops.arange(self.slot_count, dtype=get_index_dtype())
        return ops.reshape(ops.broadcast_to(slots, [self.batch_size, self.slot_count]), [-1])

    def find_rows(self, slots: Tensor) -> Tensor:
        rows = ops.arange(self.batch_size * self.slot_count, dtype=get_index_dtype())
        return slots + (rows - self.compute_slot_indices())


def create_packing(mask: Tensor) -> Packing:
    """Return the `Packing` of `mask` [batch, slots] for the calling context; see `supports_dynamic_shapes`."""
    return DynamicPacking(mask) if supports_dynamic_shapes() else StaticPacking(mask)
