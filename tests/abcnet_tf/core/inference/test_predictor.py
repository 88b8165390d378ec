import multiprocessing
import os
import subprocess
import sys
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.core.inference.predictor import get_predictor, trace_model
from abcnet_tf.core.inference.verification import make_example_batch
from abcnet_tf.layers import JetFeatures
from abcnet_tf.models import ResidualNetwork, Tagger
from tests.helpers.design import perturb_weights

JAX_PROGRAM = """
import abcnet_tf, keras, numpy as np
from abcnet_tf.core.inference import batching

batching.has_gpu = lambda: True  # Selects the GPU's thread pool.
features = keras.Input((None, 1), name="features")
dense = keras.layers.Dense(1, use_bias=False)
model = keras.Model({"features": features}, {"sum": keras.ops.sum(dense(features), axis=(1, 2))})
counts = np.arange(200) % 15 + 1
events = abcnet_tf.Events(counts, {"features": np.ones((counts.sum(), 1))})
for weight in (2, 3):
    dense.set_weights([np.full((1, 1), weight)])
    np.testing.assert_array_equal(batching.run_model(model, events, batch_size=1)["sum"], weight * counts)
"""


@pytest.fixture
def tagger():
    return Tagger(features=JetFeatures(ids=None), network=ResidualNetwork(blocks=1, width=4))


def make_lambda_model(function):
    features = keras.Input((None, 1), name="features")
    return keras.Model({"features": features}, {"output": keras.layers.Lambda(function, (None, 1))(features)})


def predict_with_branch():
    model = make_lambda_model(
        lambda values: keras.ops.cond(keras.ops.sum(values) > 0, lambda: 2 * values, lambda: values)
    )
    assert trace_model(model)({"features": np.ones((1, 1, 1))})["output"].item() == 2


def test_control_flow_does_not_deadlock_on_one_thread():
    process = multiprocessing.get_context("forkserver").Process(target=predict_with_branch, daemon=True)
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0


def test_failed_allocation_raises_memory_error():
    # TensorFlow turns NumPy's failure into a ResourceExhaustedError at once; its own allocator retries for 10 s.
    model = make_lambda_model(lambda _: tf.numpy_function(lambda: np.empty(2**58), [], tf.float64))
    with pytest.raises(MemoryError, match=r"batch of shape \(2, 3\)"):
        trace_model(model)({"features": np.ones((2, 3, 1))})


def test_jax_prediction_on_threads_follows_the_weights():
    subprocess.run([sys.executable, "-c", JAX_PROGRAM], env={**os.environ, "KERAS_BACKEND": "jax"}, check=True)


def test_xla_function_matches_the_dynamic_function(tagger):
    predictor = perturb_weights(tagger).predictor()
    batch = make_example_batch(predictor, 4, 24)
    expected = trace_model(predictor)(batch)["score"]
    predictor.jit_compile = True
    np.testing.assert_allclose(trace_model(predictor)(batch)["score"], expected, atol=1e-5)


def test_cached_predictor_follows_the_weights(tagger):
    batch = make_example_batch(tagger, 2, 5)
    predict_batch = trace_model(get_predictor(tagger))
    perturb_weights(tagger)
    assert trace_model(get_predictor(tagger)) is predict_batch
    np.testing.assert_allclose(predict_batch(batch)["score"], tagger(batch)[:, 1], atol=1e-6)


def test_cached_predictor_is_replaced_when_the_config_changes(tagger):
    batch = make_example_batch(perturb_weights(tagger), 2, 5)
    before = trace_model(get_predictor(tagger))(batch)["score"]
    tagger.features.max_particles = 2
    after = trace_model(get_predictor(tagger))(batch)["score"]
    np.testing.assert_allclose(after, tagger(batch)[:, 1], atol=1e-6)
    assert not np.allclose(after, before, atol=1e-6)


def test_cached_predictor_is_not_saved(tagger, tmp_path):
    def get_saved_size():
        tagger.save(tmp_path / "model.keras")
        with zipfile.ZipFile(tmp_path / "model.keras") as archive:
            return archive.getinfo("model.weights.h5").file_size

    expected = get_saved_size()
    get_predictor(tagger)
    assert get_saved_size() == expected


def test_model_without_a_config_has_a_predictor():
    class UnserializableNetwork(keras.layers.Layer):
        def __init__(self, argument):
            super().__init__()

        def call(self, cloud):
            return [cloud["globals"]]

    assert list(get_predictor(Tagger(network=UnserializableNetwork(object()))).output) == ["score"]
