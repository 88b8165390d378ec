from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.core.ops.packing import create_packing, force_shape_mode, round_to_bucket_size, supports_dynamic_shapes

#: The last event has no particles.
MASK = np.array([[False, True, True], [True, False, False], [False, False, False]])
VALUES = np.where(MASK[..., None], np.arange(18).reshape(3, 3, 2), np.nan).astype("float32")


def set_visible_gpus(monkeypatch, gpus):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda device_type: gpus)


@pytest.fixture
def mask_packing(shape_mode):
    return create_packing(tf.constant(MASK))


def test_only_the_static_packing_has_rows_for_padding(mask_packing, shape_mode):
    assert len(mask_packing.pack_rows(VALUES)) == {"dynamic": 3, "static": 9}[shape_mode]


@pytest.mark.parametrize("method", ["unpack_rows", "unpack_constant_rows"])
def test_unpacking_restores_real_slots_and_zeros_the_padding(mask_packing, method):
    actual = getattr(mask_packing, method)(mask_packing.pack_rows(VALUES) + 1)
    np.testing.assert_array_equal(actual, np.nan_to_num(VALUES + 1))


def test_sum_covers_only_real_rows(mask_packing):
    actual = mask_packing.sum_per_event(mask_packing.pack_rows(VALUES) + 1)
    np.testing.assert_array_equal(actual, [[8, 10], [7, 8], [0, 0]])


def test_average_covers_only_real_rows(mask_packing):
    actual = mask_packing.average_per_event(mask_packing.pack_rows(VALUES) + 1)
    np.testing.assert_array_equal(actual, [[4, 5], [7, 8], [0, 0]])


def test_broadcast_gives_each_row_the_values_of_its_event(mask_packing):
    rows = mask_packing.broadcast_to_rows(tf.constant([[1.0], [2.0], [3.0]]))
    np.testing.assert_array_equal(mask_packing.unpack_rows(rows)[..., 0], MASK * [[1], [2], [3]])


def test_own_slot_maps_to_own_row(mask_packing):
    rows = mask_packing.find_rows(mask_packing.compute_slot_indices())
    np.testing.assert_array_equal(rows, np.arange(len(rows)))


@pytest.mark.parametrize(("gpus", "expected"), [([], True), (["GPU:0"], False)])
def test_dynamic_shapes_are_used_only_without_a_gpu(gpus, expected, monkeypatch):
    set_visible_gpus(monkeypatch, gpus)
    assert supports_dynamic_shapes() == expected


def test_forced_mode_overrides_the_device_until_the_block_ends(monkeypatch):
    set_visible_gpus(monkeypatch, ["GPU:0"])
    with force_shape_mode("dynamic"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(supports_dynamic_shapes).result()
    assert not supports_dynamic_shapes()


@pytest.mark.parametrize("jit_compile", [False, True])
def test_xla_selects_the_static_path_in_nested_functions(jit_compile):
    inner_function = tf.function(lambda: supports_dynamic_shapes(), autograph=False)
    with force_shape_mode("dynamic"):
        actual = tf.function(lambda: inner_function(), jit_compile=jit_compile, autograph=False)()
    assert actual.numpy() != jit_compile


def test_unknown_mode_is_rejected():
    with pytest.raises(ValueError, match="Received: mode='fixed'"), force_shape_mode("fixed"):
        pass


def test_size_is_rounded_up_to_the_next_bucket():
    assert [round_to_bucket_size(size) for size in (1, 3, 5, 8, 9, 49, 65, 97)] == [1, 3, 6, 8, 12, 64, 96, 128]
