import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from abcnet_tf.core.ops.precision import matmul_full_precision
from tests.helpers.tensor_float_32 import emulate_tensor_float_32

#: A float32 number that TensorFloat-32 rounds to 1.
NEARLY_ONE = 1 + 2.0**-12


def multiply_with_einsum(left, right):
    return ops.einsum("...ij,...jk->...ik", left, right)


@pytest.mark.parametrize("shape", [(2, 2), (3, 2, 2)])
@pytest.mark.parametrize(
    ("multiply", "expected"), [(ops.matmul, 2), (multiply_with_einsum, 2), (matmul_full_precision, 2 * NEARLY_ONE)]
)
def test_only_the_full_precision_matmul_is_exact_under_tensor_float_32(multiply, expected, shape):
    left = tf.fill(shape, NEARLY_ONE)
    with emulate_tensor_float_32():
        products = [function(left, tf.ones(shape)) for function in (multiply, tf.function(multiply, autograph=False))]
    for product in products:
        assert product.dtype == "float32"
        np.testing.assert_array_equal(product, np.full(shape, expected))
