"""The per-event column `weight` in training, validation and calibration."""

import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from tests.helpers.design import make_random_particles
from tests.helpers.random_trees import label_anonymous_leaves
from tests.helpers.tree_models import make_tiny_preset


def make_conflicting_events(weights):
    """Return three events with the same momenta. The first has one tree, and the other two have another."""
    p4 = np.tile(make_random_particles([3], 3)["p4"], (3, 1, 1))
    lcags = np.array([[[0, 1, 2], [1, 0, 2], [2, 2, 0]]] + 2 * [[[0, 2, 2], [2, 0, 1], [2, 1, 0]]])
    events = Events.from_padded(np.ones((3, 3), bool), {"p4": p4}, pairs={"lcag": lcags})
    return events.with_columns(weight=np.array(weights, float))


@pytest.mark.parametrize("name", ["no-blocks", "subset"])
def test_training_and_validation_batches_have_the_weights(name):
    events = make_conflicting_events([3, 2, -1])
    preset = make_tiny_preset(name)
    model = preset.build(events)
    for training in (True, False):
        _, _, weights = preset.batches(model, events, training=training)[0]
        np.testing.assert_allclose(np.sort(weights) / weights.sum(), [-0.25, 0.5, 0.75], rtol=1e-6)


def test_pair_model_learns_and_reports_the_tree_with_the_larger_total_weight():
    events = make_conflicting_events([2, 3, -2.5])
    preset = make_tiny_preset("no-blocks")
    model = preset.build(events)
    inputs = events.padded(model.input)
    history = model.fit(inputs, events.padded()["lcag"], sample_weight=events.per_event["weight"], epochs=60, verbose=0)
    assert history.history["perfect_lcag"][-1] == pytest.approx(2 / 2.5)


def test_subset_loss_is_linear_in_signed_weights():
    events = make_conflicting_events([1, 1, 1])[:1]
    model = make_tiny_preset("subset").build(events)
    inputs = events.padded(model.input)
    lcag = tf.constant(events.padded()["lcag"])
    losses = [float(model.compute_loss(inputs, lcag, None, weights, False)) for weights in (None, [2.0], [-0.5])]
    np.testing.assert_allclose(losses, losses[0] * np.array([1, 2, -0.5]), rtol=1e-5)


def test_subset_loss_has_a_lower_bound_for_negative_weights():
    events = make_conflicting_events([1, 1, 1])[:1]
    model = make_tiny_preset("subset").build(events)
    model.network.subsets.head.bias.assign([1000.0])
    loss = model.compute_loss(events.padded(model.input), tf.constant(events.padded()["lcag"]), None, [-1.0], False)
    assert float(loss) == -5 * 3


def test_calibration_matches_the_weighted_fraction_of_correct_trees():
    events = label_anonymous_leaves(make_random_particles([3] * 1000, 3))
    model = make_tiny_preset("no-blocks").build(events)
    is_correct = model.compare(events).trees.right
    weights = np.where(is_correct, 5.0, np.resize([1.5, -0.5], len(events)))
    model.calibrate(events.with_columns(weight=weights))
    expected = np.average(is_correct, weights=weights)
    assert expected > is_correct.mean() + 0.2
    assert np.average(model.compare(events).trees.probability, weights=weights) == pytest.approx(expected, abs=0.03)


def test_calibration_rejects_a_negative_total_weight():
    events = make_conflicting_events([1, -1, -1])
    with pytest.raises(InputError, match="must be positive"):
        make_tiny_preset("no-blocks").build(events).calibrate(events)
