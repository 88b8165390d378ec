"""`matmul_unrounded` on each execution path."""

import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.core.ops.packing import force_shape_mode
from lcag_tf.ops.tensors import matmul_unrounded
from tests.helpers.tensor_float_32 import emulate_tensor_float_32

MODES = ["dynamic", "portable", "static"]
LEFT = np.random.default_rng(0).normal(size=(3, 20, 6)).astype("float32")
RIGHT = np.random.default_rng(1).normal(size=(3, 6, 20)).astype("float32")


def trace_matmul():
    return tf.function(matmul_unrounded, autograph=False).get_concrete_function(tf.constant(LEFT), tf.constant(RIGHT))


@pytest.mark.parametrize("mode", MODES)
def test_result_has_the_rounding_of_the_cpu_kernel(mode):
    with force_shape_mode(mode), tf.device("CPU:0"):
        np.testing.assert_array_equal(trace_matmul()(LEFT, RIGHT), tf.matmul(LEFT, RIGHT))


@pytest.mark.parametrize("mode", MODES)
def test_result_has_float32_accuracy_under_tensor_float_32(mode):
    with force_shape_mode(mode), emulate_tensor_float_32():
        actual = trace_matmul()(LEFT, RIGHT)
    error = np.abs(actual.numpy() - LEFT.astype("float64") @ RIGHT)
    np.testing.assert_array_less(error, 5e-7 * np.abs(LEFT) @ np.abs(RIGHT))


def test_saved_model_keeps_the_matmul_on_the_cpu(tmp_path):
    with force_shape_mode("dynamic"):
        module = tf.Module()
        module.multiply = trace_matmul()
        tf.saved_model.save(module, tmp_path)
    operations = tf.saved_model.load(tmp_path).multiply.graph.get_operations()
    assert [each.device for each in operations if "MatMul" in each.type] == ["/device:CPU:0"]
