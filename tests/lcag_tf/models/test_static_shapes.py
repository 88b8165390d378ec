"""The static-shape path, with and without XLA, against the dynamic path."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.core.ops.packing import force_shape_mode
from lcag_tf.models import PRESETS
from tests.helpers.design import perturb_weights
from tests.helpers.tree_models import make_labelled_events, make_tiny_preset


def build_model_and_batch(name):
    events = make_labelled_events(name)
    preset = make_tiny_preset(name)
    model = preset.build(events)
    if name == "subset-ids":
        model.network.complements = True
    return model, preset.batches(model, events, training=False)[0]


def assert_same_predictions(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("name", ["nri-small", "transformer", "gap", "subset", "subset-ids"])
def test_static_path_has_the_same_outputs_loss_and_gradients(name):
    model, batch = build_model_and_batch(name)
    perturb_weights(model)
    inputs, target = keras.tree.map_structure(tf.constant, batch)
    predictions = {}
    gradients = {}
    for mode in ("dynamic", "static"):
        with force_shape_mode(mode):
            predictions[mode] = model.predictor()(inputs)
            with tf.GradientTape() as tape:
                loss = model.compute_loss(inputs, target, model(inputs), training=False)
        values = [loss, *tape.gradient(loss, model.trainable_weights)]
        gradients[mode] = np.concatenate([np.ravel(tf.convert_to_tensor(each)) for each in values])
    assert_same_predictions(predictions["static"], predictions["dynamic"])
    np.testing.assert_allclose(gradients["static"], gradients["dynamic"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", PRESETS)
def test_preset_trains_and_predicts_with_xla(name):
    model, (inputs, target) = build_model_and_batch(name)
    initial_weights = [weight.numpy() for weight in model.trainable_weights]
    model.compile("sgd", model.loss, jit_compile=True)
    history = model.fit(inputs, target, verbose=0)
    assert model.jit_compile
    assert np.isfinite(history.history["loss"]).all()
    assert any((old != new.numpy()).any() for old, new in zip(initial_weights, model.trainable_weights, strict=True))
    predictor = model.predictor()
    predictor.compile(jit_compile=True)
    assert_same_predictions(predictor.predict(inputs, verbose=0), predictor(inputs))
