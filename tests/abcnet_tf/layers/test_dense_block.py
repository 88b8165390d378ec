import numpy as np
import pytest

from abcnet_tf.layers import DenseBlock
from abcnet_tf.layers.dense_block import create_batch_norm
from tests.helpers.gap_reference import make_masked_features

pytestmark = pytest.mark.usefixtures("shape_mode")


def test_batch_statistics_cover_only_real_particles():
    features, mask = make_masked_features()
    layer = DenseBlock(4)
    actual = layer(features, mask=mask, training=True).numpy()[mask]
    values = features[mask] @ layer.dense.kernel.numpy()
    expected = np.maximum((values - values.mean(axis=0)) / np.sqrt(values.var(axis=0) + 1e-3), 0)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_batch_statistics_are_precise_for_a_large_mean():
    rows = np.random.default_rng(0).normal(300, 1, (50_000, 2)).astype("float32")
    normalized = create_batch_norm("norm")(rows, mask=np.arange(50_000) % 2 == 0, training=True)[::2]
    np.testing.assert_allclose(np.std(normalized, axis=0), 1, atol=2e-3)
