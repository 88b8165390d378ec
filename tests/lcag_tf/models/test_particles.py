"""The models on leaves with PDG ids, strays and named nodes."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.core.data.events import Events
from lcag_tf.lcag import are_strays, are_valid, pull_down
from lcag_tf.models import PRESETS
from lcag_tf.models.dataset_statistics import compute_dataset_statistics
from tests.helpers.design import DESIGN_CHECKS, DesignCase, make_degenerate_particles, make_random_particles
from tests.helpers.random_trees import make_lcags_with_strays
from tests.helpers.tree_models import make_labelled_events, make_tiny_preset

EVENTS = make_labelled_events("subset-ids")


def make_named_lcags(mask):
    lcags = make_lcags_with_strays(mask)
    return np.stack([lcags, lcags % 5], axis=-1)


@pytest.fixture(scope="module")
def subset_model():
    """A model with every optional component."""
    model = make_tiny_preset("subset-ids").build(EVENTS)
    model.network.complements = True
    model.compile("adam", run_eagerly=True)  # Tracing is slow, and so is Muon without it.
    return model


@pytest.fixture(scope="module")
def pair_model():
    """A model that is biased towards strays."""
    model = make_tiny_preset("no-blocks").build(EVENTS)
    model.encoder.logits.bias.assign(4.0 * (np.arange(model.encoder.classes) == 0))
    return model


def test_statistics_detect_ids_strays_and_names():
    statistics = compute_dataset_statistics(EVENTS)
    assert (statistics.has_ids, statistics.has_strays, statistics.has_bisected_roots) == (True, True, False)
    assert statistics.names == (-511, -421, 111, 421, 511)
    assert np.sum(statistics.entries == 0) == 2 * (6 + 2 + 11 + 4)


def test_statistics_detect_bisected_roots():
    lcag = np.where(np.eye(6), 0, 2 - np.kron(np.eye(2), np.ones((3, 3)))).astype(int)
    statistics = compute_dataset_statistics(Events(np.array([6]), {}, pairs={"lcag": lcag.ravel()}))
    assert (statistics.has_ids, statistics.has_strays, statistics.has_bisected_roots) == (False, False, True)
    assert statistics.names == ()


@pytest.mark.parametrize("check", DESIGN_CHECKS)
def test_design_invariant_holds(subset_model, check, tmp_path):
    axes = {"lcag": 2, "probability": 0, "node_probability": 2, "ancestor": 2, "stray_probability": 1}
    check(DesignCase(subset_model, make_named_lcags, tmp_path, axes))


@pytest.mark.parametrize("fixture_name", ["subset_model", "pair_model"])
def test_untrained_model_gives_one_valid_tree_and_strays(fixture_name, request):
    predictor = request.getfixturevalue(fixture_name).predictor()
    stray_count = 0
    for batch in (make_random_particles([1, 2, 3, 6], 7), make_degenerate_particles()):
        outputs = {name: np.asarray(value) for name, value in predictor(batch).items()}
        lcag = outputs["lcag"]
        is_stray = are_strays(lcag)
        assert are_valid(lcag, strays=True).all()
        np.testing.assert_array_equal(pull_down(lcag), lcag)
        np.testing.assert_array_equal(lcag[:, 0] >= 0, batch["mask"])
        assert outputs["probability"][:2].tolist() == [1, 1]
        assert not outputs["stray_probability"][~batch["mask"]].any()
        assert (outputs["stray_probability"][is_stray] > 0).all()
        assert (outputs["node_probability"][is_stray].sum(axis=-1) == 1).all()
        stray_count += is_stray.sum()
    assert stray_count


def test_named_target_indexes_the_network_names(subset_model):
    _, target = PRESETS["subset-ids"].batches(subset_model, EVENTS, training=False)[0]
    expected = EVENTS[np.argsort(EVENTS.counts, kind="stable")].padded()
    has_ancestor = expected["lcag"] > 0
    actual = np.array(subset_model.network.names)[target[..., 1]]
    np.testing.assert_array_equal(actual[has_ancestor], expected["ancestor"][has_ancestor])


def test_every_weight_has_a_gradient_from_the_named_target(subset_model):
    batch = PRESETS["subset-ids"].batches(subset_model, EVENTS, training=False)[0]
    inputs, target = keras.tree.map_structure(tf.constant, batch)
    with tf.GradientTape() as tape:
        loss = subset_model.compute_loss(inputs, target, subset_model(inputs, training=True))
    assert all(gradient is not None for gradient in tape.gradient(loss, subset_model.trainable_weights))


def test_step_without_outputs_has_the_same_loss(subset_model):
    inputs, target = PRESETS["subset-ids"].batches(subset_model, EVENTS, training=False)[0]
    expected = subset_model.compute_loss(inputs, tf.constant(target), subset_model(inputs), training=False)
    actual = subset_model.evaluate(inputs, target, verbose=0, return_dict=True)["loss"]
    assert actual == pytest.approx(float(expected), rel=1e-5)
