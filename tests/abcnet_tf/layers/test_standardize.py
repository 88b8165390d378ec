import keras
import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.layers import Standardize

ROW_COUNT = 4000
FLOAT32_MAX = np.finfo(np.float32).max


def make_adapted_layer(rows, **options):
    layer = Standardize(**options)
    layer.adapt(np.float32(rows))
    return layer


def scale_column(sample, values):
    return make_adapted_layer(np.reshape(sample, (-1, 1)))(np.float32(values)[:, None]).numpy()[:, 0]


def make_impact_parameters():
    """A normal core with σ = 0.02, and 3% of outliers that are 5,000 times wider."""
    rng = np.random.default_rng(0)
    return rng.normal(0, 0.02, ROW_COUNT) * np.where(rng.random(ROW_COUNT) < 0.03, 5000, 1)


def test_normal_feature_is_scaled_by_its_standard_deviation():
    sample = np.random.default_rng(0).normal(5, 2, ROW_COUNT)
    np.testing.assert_allclose(scale_column(sample, [3, 5, 8]), [-1, 0, 1.5], atol=0.06)


@pytest.mark.parametrize("unit", [1e-30, 1e-6, 1, 1e6, 1e30])
def test_core_keeps_unit_width_beside_heavy_tails(unit):
    actual = scale_column(make_impact_parameters() * unit, np.array([-0.02, 0.02]) * unit)
    np.testing.assert_allclose(actual, [-1, 1], atol=0.1)


@pytest.mark.parametrize("sentinel", [0, -1, -999, 1e30, FLOAT32_MAX])
@pytest.mark.parametrize("fraction", [0.01, 0.4, 0.6, 0.95])
def test_core_keeps_unit_width_beside_a_repeated_value(sentinel, fraction):
    sample = make_impact_parameters()
    sample[: int(fraction * ROW_COUNT)] = sentinel
    assert np.diff(scale_column(sample, [-0.02, 0.02])) == pytest.approx(2, abs=0.55)


@pytest.mark.parametrize("step", [0.001, 0.01, 0.03])
def test_core_of_a_rounded_feature_stays_resolved(step):
    sample = (make_impact_parameters() / step).round() * step
    assert 0.25 < np.diff(scale_column(sample, [-0.02, 0.02])) < 2.2


def test_frequent_counts_stay_distinct_beside_a_heavy_tail():
    sample = np.r_[np.arange(3800) % 3, np.arange(200) * 1000]
    assert np.diff(scale_column(sample, [0, 1, 2])).min() > 0.1


@pytest.mark.parametrize("sample", [[0] * 999 + [1], [0, 1, 1, 1], [0, 1] + [-999] * 50, [-1, 0, 0, 0, 0, 0, 1]])
def test_flag_values_stay_distinct(sample):
    assert 0.6 < np.diff(scale_column(sample, [0, 1])) <= 2


def test_constant_feature_has_scale_one():
    np.testing.assert_allclose(scale_column([0.1] * 7, [0.1, 1.1]), [0, 1], atol=1e-6)


def test_tails_follow_the_documented_formula():
    values = np.array([2.0, 2.5, 10, 1e3, 1e20])
    expected = 2 + 2 * np.log(1 + np.log(values - 1) / 2)
    np.testing.assert_allclose(scale_column([-1, 1], np.r_[values, -values]), np.r_[expected, -expected], rtol=1e-5)


def test_output_is_bounded_when_the_quotient_overflows():
    assert np.abs(scale_column([-1e-30, 1e-30], [-FLOAT32_MAX, FLOAT32_MAX])).max() < 10


def test_leading_features_are_linear():
    rows = np.column_stack([make_impact_parameters()] * 2)
    actual = make_adapted_layer(rows, robust_features=1)(np.float32(rows)).numpy()
    np.testing.assert_allclose(actual[:, 0], (rows[:, 0] - rows[:, 0].mean()) / rows[:, 0].std(), atol=1e-4)


@pytest.mark.parametrize(("robust_features", "expected"), [(None, [0.2, 0.2]), (1, [0.2, 1]), (0, [0.2, 0.2])])
def test_min_scale_excludes_only_explicit_robust_features(robust_features, expected):
    layer = make_adapted_layer([[-0.1, -0.1], [0.1, 0.1]], min_scale=0.5, robust_features=robust_features)
    np.testing.assert_allclose(layer(np.float32([[0.1, 0.1]]))[0], expected, rtol=1e-6)


def test_weights_stored_with_linear_scaling_keep_it():
    layer = keras.layers.deserialize({**keras.layers.serialize(Standardize()), "config": {"min_scale": 0.0}})
    layer.build((None, 1))
    layer.set_weights([np.float32([1]), np.float32([2])])
    assert layer(np.float32([[2001]])).numpy() == 1000


def test_gains_multiply_the_compressed_output():
    rows = np.float32([[-1, -1], [1, 1]])
    first, second = make_adapted_layer(rows, gains=[1, 10])(100 * rows).numpy().T
    np.testing.assert_allclose(second, 10 * first, rtol=1e-6)


def test_xla_gives_the_same_output():
    rows = np.float32(make_impact_parameters()[:, None])
    layer = make_adapted_layer(rows)
    np.testing.assert_allclose(tf.function(layer, jit_compile=True)(rows), layer(rows), atol=1e-5)


def test_negative_robust_feature_count_is_rejected():
    with pytest.raises(ValueError, match="robust_features"):
        Standardize(robust_features=-1)
