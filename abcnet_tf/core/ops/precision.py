"""Matrix multiplication that does not depend on the TensorFloat-32 setting."""

from importlib import import_module

import keras
from keras import ops

from abcnet_tf.core.types import Tensor


def matmul_full_precision(left: Tensor, right: Tensor, *, transpose_right: bool = False) -> Tensor:
    """Multiply matrices with at least float32 precision, for sums of four-momenta and for distances.

    By default, GPUs from Ampere on round the factors of a float32 `matmul` to 10 mantissa bits. JAX has a per-operation
    precision. TensorFlow, SavedModel and ONNX have only a global setting, so there the operation runs in float64.

    Args:
        left: [..., rows, inner].
        right: [..., inner, columns].
        transpose_right: Whether `right` is [..., columns, inner] instead. This avoids a transposed copy.

    Returns:
        float32 [..., rows, columns].
    """
    uses_jax = keras.backend.backend() == "jax"
    dtype = "float32" if uses_jax else "float64"
    left = ops.cast(left, dtype)
    right = ops.cast(right, dtype)
    if uses_jax:
        right = ops.swapaxes(right, -1, -2) if transpose_right else right
        return import_module("jax.numpy").matmul(left, right, precision="highest")
    if transpose_right:
        return ops.cast(import_module("tensorflow").matmul(left, right, transpose_b=True), "float32")
    return ops.cast(ops.matmul(left, right), "float32")
