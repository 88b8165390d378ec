"""Elementary tensor functions of the tree layers: casts, dot products, gathers, norms and masks."""

from collections.abc import Sequence
from importlib import import_module

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.ops.backend import has_gpu
from abcnet_tf.core.ops.packing import requires_portable_ops, supports_dynamic_shapes
from abcnet_tf.core.ops.precision import matmul_full_precision
from abcnet_tf.core.types import Tensor

#: Replaces infinity in scores. A sum of a few such values is still finite.
LARGE_VALUE = 1e9
#: The lower bound of the argument of a square root, whose gradient is infinite at 0.
_MIN_SQUARE = 1e-36
#: A bound on the error of a short float32 dot product, relative to the sum of its terms' magnitudes.
_FLOAT32_TOLERANCE = 4e-7


def cast_to_float(values: Tensor) -> Tensor:
    """Return `values` as float32. True becomes 1, and false 0."""
    return ops.cast(values, "float32")


def add_last_axis(values: Tensor) -> Tensor:
    """Return `values[..., None]`, with half the traced operations and a gradient that copies nothing."""
    return ops.expand_dims(values, -1)


def compute_dot_products(first: Tensor, second: Tensor) -> Tensor:
    """[..., m, features] and [..., n, features] → [..., m, n]. For sets, that is the size of each intersection."""
    return ops.matmul(first, ops.swapaxes(second, -1, -2))


def compute_precise_dot_products(first: Tensor, second: Tensor) -> Tensor:
    """`compute_dot_products` for terms that cancel, which TensorFloat-32 must not round."""
    return matmul_unrounded(first, ops.swapaxes(second, -1, -2))


def matmul_unrounded(left: Tensor, right: Tensor) -> Tensor:
    """Multiply matrices without TensorFloat-32's rounding of the factors.

    Stored models resolve the last bit of the CPU kernel's results, in their mass tables and in the mass resolution of
    a single photon. So the dynamic path pins that kernel to the CPU, also in a SavedModel. XLA and ONNX cannot pin an
    operation: there, each element that exceeds float32's error bound is replaced by that of `matmul_full_precision`.
    If a GPU is visible, the static path computes only the latter.

    Args:
        left: [batch, rows, inner].
        right: [batch, inner, columns].

    Returns:
        [batch, rows, columns].
    """
    if supports_dynamic_shapes() and not requires_portable_ops():
        with keras.device("cpu:0"):
            if _is_matmul_exact():
                return ops.matmul(left, right)
    precise = matmul_full_precision(left, right)
    if has_gpu():
        return precise
    default = ops.matmul(left, right)
    max_error = _FLOAT32_TOLERANCE * ops.matmul(ops.abs(left), ops.abs(right))
    return ops.where(ops.abs(default - precise) <= max_error, default, precise)


def _is_matmul_exact() -> bool:
    """Return whether TensorFlow's `matmul` keeps the last mantissa bit of a factor. This adds nothing to a trace."""
    identity = np.eye(2, dtype="float32")[None]
    factor = np.nextafter(identity, 2 * identity)
    with import_module("tensorflow").init_scope():
        return np.array_equal(ops.matmul(factor, identity), factor)


def compute_safe_sqrt(values: Tensor) -> Tensor:
    """Return the square root, with a finite value and gradient for `values` ≤ 0."""
    return ops.sqrt(ops.maximum(values, _MIN_SQUARE))


def compute_norm(vectors: Tensor) -> Tensor:
    """Return the Euclidean norm along the last axis."""
    return compute_safe_sqrt(ops.sum(ops.square(vectors), axis=-1))


def gather_slices(values: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """`ops.take` for non-negative `indices`. Under TensorFlow, Keras would add ten operations for negative ones."""
    if keras.backend.backend() == "tensorflow":
        return import_module("tensorflow").gather(values, indices, axis=axis)
    return ops.take(values, indices, axis=axis)


def gather_flat(values: Tensor, flat_indices: Tensor, row_shape: Sequence[Tensor] = ()) -> Tensor:
    """Gather rows of `values` [batch, rows, *row_shape] at indices into its flattened first two axes."""
    return gather_slices(ops.reshape(values, [-1, *row_shape]), flat_indices)


def gather_per_event(values: Tensor, indices: Tensor) -> Tensor:
    """Gather each event's rows: `values` [batch, rows, ...] at `indices` [batch, n] → [batch, n, ...]."""
    batch_size, row_count, *row_shape = ops.shape(values)
    offsets = add_last_axis(ops.arange(batch_size, dtype="int32")) * row_count
    return gather_flat(values, indices + offsets, row_shape)


def make_off_diagonal_mask(size: Tensor) -> Tensor:
    """Return a boolean matrix [size, size] that is false on the diagonal only."""
    indices = ops.arange(size, dtype="int32")
    return ops.not_equal(add_last_axis(indices), indices)


def make_pair_mask(mask: Tensor, *, diagonal: bool = True) -> Tensor:
    """[batch, leaves] → [batch, leaves, leaves], true where both leaves are real; on the diagonal, if `diagonal`."""
    pair_mask = ops.logical_and(add_last_axis(mask), ops.expand_dims(mask, 1))
    return pair_mask if diagonal else ops.logical_and(pair_mask, make_off_diagonal_mask(ops.shape(mask)[1]))
