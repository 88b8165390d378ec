"""Emulation of a GPU's TensorFloat-32 matrix multiplications on a CPU."""

from contextlib import ExitStack, contextmanager
from unittest import mock

import tensorflow as tf
from tensorflow.python.ops import gen_linalg_ops, gen_math_ops

#: float32 has 23 mantissa bits, and TensorFloat-32 has 10.
DROPPED_BIT_COUNT = 13


def round_to_tensor_float_32(values):
    """Round float32 `values` to 10 mantissa bits, with the identity as gradient. Other dtypes are unchanged."""
    values = tf.convert_to_tensor(values)
    if values.dtype != tf.float32:
        return values

    def round_mantissa(tensor):
        bits = tf.bitcast(tensor, tf.int32) + 2 ** (DROPPED_BIT_COUNT - 1)
        return tf.bitcast(tf.bitwise.bitwise_and(bits, -(2**DROPPED_BIT_COUNT)), tf.float32)

    return tf.grad_pass_through(round_mantissa)(values)


@contextmanager
def emulate_tensor_float_32():
    """Round the float32 factors of every matmul and einsum that TensorFlow runs eagerly or traces in the block.

    TensorFlow's global TensorFloat-32 setting is ignored. Existing traces are not changed, so load or build the model
    inside the block, and do not reuse it afterwards.
    """

    def wrap_matmul(matmul):
        return lambda a, b, *args, **kwargs: matmul(*map(round_to_tensor_float_32, (a, b)), *args, **kwargs)

    def wrap_einsum(einsum):
        return lambda inputs, *args, **kwargs: einsum(list(map(round_to_tensor_float_32, inputs)), *args, **kwargs)

    with ExitStack() as stack:
        for name in ("mat_mul", "batch_mat_mul", "batch_mat_mul_v2", "batch_mat_mul_v3"):
            stack.enter_context(mock.patch.object(gen_math_ops, name, wrap_matmul(getattr(gen_math_ops, name))))
        stack.enter_context(mock.patch.object(gen_linalg_ops, "einsum", wrap_einsum(gen_linalg_ops.einsum)))
        yield
