"""Stock Keras training and prediction on the static path, compared with the dynamic path."""

from dataclasses import replace
from importlib.resources import files

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import abcnet_tf
from abcnet_tf.core.ops.packing import force_shape_mode
from abcnet_tf.layers import DenseBlock, GAPLayer
from abcnet_tf.models import PARTICLE_PRESETS, PRESETS
from tests.helpers.design import add_pileup_inputs, make_random_particles, perturb_weights
from tests.helpers.gap_reference import make_masked_features

TOLERANCE = 1e-4
#: Smaller values for those fields that a preset has.
SMALL_FIELDS = {"blocks": 1, "width": 8, "gap_width": 4, "gap_widths": (4, 4), "dropout": (0, 0), "among": 8}
PRESET_KEYS = [("tagger", name) for name in PRESETS] + [("segmenter", name) for name in PARTICLE_PRESETS]
#: Operations that make the host wait for a GPU, because their output shape depends on tensor values.
SYNCHRONIZING_OPERATIONS = {"Where", "SegmentSum", "Unique", "DynamicPartition"}
#: Operations that TensorFlow runs on the host if their inputs are int32.
HOST_INT32_OPERATIONS = {"AddV2", "Sub", "Mul", "FloorDiv", "FloorMod", "Maximum", "Less", "Equal", "SelectV2"}


class LateBuildModel(keras.Model):
    """A user's model whose layers do not exist yet when `compile` resolves `jit_compile`."""

    def build(self, input_shape):
        self.gap = GAPLayer(4, k=4, heads=2)
        self.block = DenseBlock(4)

    def call(self, inputs, training=False):
        attention, _ = self.gap(inputs["features"], mask=inputs["mask"], training=training)
        return ops.mean(self.block(attention, mask=inputs["mask"], training=training) * attention[..., :4], axis=1)


@pytest.fixture(scope="module", params=PRESET_KEYS, ids="-".join)
def preset_case(request, jets):
    """Return a small model of each preset, a batch and its labels."""
    task, name = request.param
    preset = (PRESETS if task == "tagger" else PARTICLE_PRESETS)[name]
    preset = replace(preset, **{field: value for field, value in SMALL_FIELDS.items() if hasattr(preset, field)})
    events = jets if task == "tagger" else abcnet_tf.load(files("abcnet_tf") / "samples/pileup/dijets.h5")[:2]
    keras.utils.set_random_seed(0)
    model = perturb_weights(preset.build(events))
    batch = add_pileup_inputs(make_random_particles([7, 3, 14, 1], 16))
    labels = np.arange(4) % 2 if task == "tagger" else batch["mask"].cumsum(axis=1) % 2
    return model, {name: batch[name] for name in model.input}, labels


def train_and_predict(model, inputs, labels, loss, **compile_options):
    """Return the weights after one SGD step, followed by the predictions."""
    model.compile(keras.optimizers.SGD(0.1), loss, **compile_options)
    model.fit(inputs, labels, shuffle=False, verbose=0)
    return [*model.get_weights(), model.predict(inputs, verbose=0)]


def assert_all_close(actual_arrays, expected_arrays):
    for actual, expected in zip(actual_arrays, expected_arrays, strict=True):
        np.testing.assert_allclose(actual, expected, atol=TOLERANCE, equal_nan=False)


def test_preset_under_xla_matches_the_dynamic_path(preset_case):
    model, inputs, labels = preset_case
    initial_weights = model.get_weights()
    with force_shape_mode("dynamic"):
        expected = train_and_predict(model, inputs, labels, model.loss, jit_compile=False, run_eagerly=True)
    model.set_weights(initial_weights)
    assert_all_close(train_and_predict(model, inputs, labels, model.loss, jit_compile=True), expected)
    assert model.jit_compile


def test_static_training_graph_does_not_synchronize_with_the_host(preset_case):
    model, inputs, _ = preset_case

    @tf.function(autograph=False)
    def compute_gradients(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(model(batch, training=True)))
        return tape.gradient(loss, model.trainable_weights)

    with force_shape_mode("static"):
        graph = compute_gradients.get_concrete_function(inputs).graph
    output_names = [tensor.op.name for tensor in graph.outputs]
    used_graph = tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), output_names)
    operations = [graph.get_operation_by_name(node.name) for node in used_graph.node]
    assert not SYNCHRONIZING_OPERATIONS & {op.type for op in operations}
    # Arithmetic on shapes belongs on the host. Any larger tensor has at least one element per slot.
    assert not [
        op.name
        for op in operations
        if op.type in HOST_INT32_OPERATIONS
        and op.inputs[-1].dtype == tf.int32
        and op.outputs[0].shape.num_elements() >= inputs["mask"].shape[1]
    ]


@pytest.mark.parametrize("jit_compile", [True, "auto"])
def test_layer_created_in_build_trains_under_xla(jit_compile, monkeypatch):
    features, mask = make_masked_features()
    inputs = {"features": features, "mask": mask}

    def train_new_model(**compile_options):
        keras.utils.set_random_seed(0)
        model = LateBuildModel()
        return train_and_predict(model, inputs, np.ones((3, 4)), "mse", **compile_options), model.jit_compile

    expected, _ = train_new_model(jit_compile=False, run_eagerly=True)
    # Keras resolves "auto" to True if it finds a GPU.
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [tf.config.PhysicalDevice("GPU:0", "GPU")])
    actual, uses_xla = train_new_model(jit_compile=jit_compile)
    assert uses_xla
    assert_all_close(actual, expected)


@pytest.mark.parametrize("preset_case", [("segmenter", "residual"), ("tagger", "paper")], ids="-".join, indirect=True)
def test_xla_trace_with_unknown_axes_accepts_fewer_slots_than_k(preset_case):
    model, inputs, _ = preset_case
    signature = [{name: tf.TensorSpec(spec.shape, spec.dtype) for name, spec in model.input.items()}]
    predict = tf.function(lambda batch: model(batch), signature, jit_compile=True, autograph=False)
    narrow_inputs = {name: values[:, :2] if values.ndim > 1 else values for name, values in inputs.items()}
    np.testing.assert_allclose(predict(narrow_inputs), model(narrow_inputs), atol=TOLERANCE)
