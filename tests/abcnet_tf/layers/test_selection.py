import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.layers.selection import find_k_smallest

SIZES = [(2, 1), (45, 9), (3000, 16), (60, 49)]


def make_values(column_count):
    """Return rows that are uniform, span 52 decades, differ in their last bits, and contain ties and negatives."""
    rng = np.random.default_rng(column_count)
    shape = (40, column_count)
    wide_range = np.exp(rng.uniform(-60, 60, shape))
    last_bits = 1 + rng.integers(0, 3 * column_count, shape) * 2.0**-23
    return np.concatenate([rng.random(shape), wide_range, last_bits, rng.integers(-1, 4, shape)]).astype("float32")


def assert_matches_stable_sort(select, column_count, k):
    values = make_values(column_count)
    np.testing.assert_array_equal(select(tf.constant(values), k), np.argsort(values, axis=1, kind="stable")[:, :k].T)


@pytest.mark.usefixtures("shape_mode")
@pytest.mark.parametrize(("column_count", "k"), SIZES)
def test_selection_matches_a_stable_sort(column_count, k):
    assert_matches_stable_sort(find_k_smallest, column_count, k)


@pytest.mark.parametrize(("column_count", "k"), SIZES)
def test_selection_matches_a_stable_sort_under_xla(column_count, k):
    assert_matches_stable_sort(tf.function(find_k_smallest, jit_compile=True, autograph=False), column_count, k)


@pytest.mark.parametrize("k", [3, 20])
@pytest.mark.parametrize("row_count", [0, 2])
def test_top_k_never_gets_zero_rows(row_count, k, monkeypatch):
    """ONNX Runtime before 1.31 crashes on that. Two rows without ties leave no row for the fallback."""
    top_k = tf.math.top_k
    row_counts = []

    def record_top_k(values, *args, **kwargs):
        row_counts.append(len(values))
        return top_k(values, *args, **kwargs)

    monkeypatch.setattr(tf.math, "top_k", record_top_k)
    assert find_k_smallest(tf.tile(tf.range(1.0, 31.0)[None], [row_count, 1]), k).shape == (k, row_count)
    assert min(row_counts) > 0


@pytest.mark.usefixtures("shape_mode")
def test_selection_has_no_integer_reduction():
    """ONNX Runtime's CUDA provider rounds those through float32."""
    function = tf.function(lambda values: find_k_smallest(values, 9), autograph=False)
    operations = function.get_concrete_function(tf.TensorSpec([None, None])).graph.get_operations()
    assert not [op.name for op in operations if op.type in ("Min", "Max", "Sum") and op.outputs[0].dtype.is_integer]
