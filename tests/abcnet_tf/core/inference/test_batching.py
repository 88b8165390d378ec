import keras
import numpy as np
import pytest

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.inference import batching
from abcnet_tf.core.inference.batching import concatenate_outputs, run_model
from abcnet_tf.core.inference.predictor import trace_model


def make_events(counts):
    """Each particle's only feature is the index of its event."""
    counts = np.array(counts)
    return Events(counts, {"features": np.repeat(np.arange(len(counts), dtype="float32"), counts)[:, None]})


def make_model(particle_count=None):
    features = keras.Input((particle_count, 1), name="features")
    return keras.Model(
        {"features": features}, {"sum": keras.ops.sum(features, axis=(1, 2)), "each": features[..., 0] + 1}
    )


@pytest.fixture
def batch_shapes(monkeypatch):
    """The shapes of the batches that `run_model` predicts, on three threads."""
    shapes = []

    def trace_with_recording(model):
        predict_batch = trace_model(model)
        return lambda batch: shapes.append(batch["features"].shape[:2]) or predict_batch(batch)

    monkeypatch.setattr(batching, "trace_model", trace_with_recording)
    monkeypatch.setattr(batching, "get_parallel_batch_count", lambda: 3)
    return shapes


def test_outputs_are_in_input_order_and_padded_with_nan():
    counts = [1, 4, 2, 4, 3]
    outputs = run_model(make_model(), make_events(counts), pair_budget=1)
    assert outputs["sum"].tolist() == [0, 4, 4, 12, 12]
    expected = [[index + 1] * count + [np.nan] * (4 - count) for index, count in enumerate(counts)]
    np.testing.assert_equal(outputs["each"], expected)


def test_cpu_batches_are_padded_only_to_their_largest_event(batch_shapes):
    outputs = run_model(make_model(), make_events([5, 13, 7, 11, 9]), batch_size=2)
    assert sorted(batch_shapes) == [(1, 5), (2, 9), (2, 13)]
    assert outputs["sum"].tolist() == [0, 13, 14, 33, 36]


def test_xla_compiles_one_shape_per_width_bucket(batch_shapes):
    model = make_model()
    model.jit_compile = True
    counts = np.random.default_rng(0).integers(1, 24, 203)
    outputs = run_model(model, make_events(counts), batch_size=7)
    assert set(batch_shapes) == {(7, 8), (7, 12), (7, 16), (7, 24)}
    np.testing.assert_array_equal(outputs["sum"], counts * np.arange(203))
    assert outputs["each"].shape == (203, counts.max())


def test_batches_are_larger_on_a_gpu(batch_shapes, monkeypatch):
    monkeypatch.setattr(batching, "has_gpu", lambda: True)
    run_model(make_model(), make_events([16] * 4096))
    assert batch_shapes == [(4096, 16)]


def test_fixed_particle_axis_sets_the_batch_width():
    assert run_model(make_model(6), make_events([2, 6, 3]))["sum"].tolist() == [0, 6, 6]


def test_event_larger_than_a_fixed_particle_axis_is_rejected():
    with pytest.raises(InputError, match=r"event 1: has more particles than .* 6"):
        run_model(make_model(6), make_events([2, 7, 3]))


def test_concatenation_uses_the_given_padding_value():
    parts = [{"a": np.ones((1, 1)), "b": np.ones((1, 1), int)}, {"a": np.ones((1, 2)), "b": np.ones((1, 2), int)}]
    np.testing.assert_equal(concatenate_outputs(parts, {"a": 0}), {"a": [[1, 0], [1, 1]], "b": [[1, -1], [1, 1]]})
