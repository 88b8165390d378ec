from dataclasses import replace

import keras
import numpy as np
import pytest

import abcnet_tf
from abcnet_tf.models import PARTICLE_PRESETS, PRESETS, BoundedCrossEntropy, ParticleLoss

# Two events with two and one particles. The padding of the truth is NaN.
PROBABILITIES = np.array([[[0.2, 0.8], [0.5, 0.5]], [[0.9, 0.1], [0, 0]]])
LABELS = np.array([[1, 0], [1, np.nan]])
CROSS_ENTROPIES = -np.log([0.8, 0.5, 0.1])


def test_particle_loss_averages_over_real_particles():
    assert float(ParticleLoss()(LABELS, PROBABILITIES)) == pytest.approx(CROSS_ENTROPIES.mean())


def test_particle_loss_multiplies_particle_and_event_weights():
    truth = np.dstack([LABELS, [[1, 2], [3, np.nan]]])
    actual = float(ParticleLoss()(truth, PROBABILITIES, sample_weight=np.array([2, -0.1])))
    assert actual == pytest.approx(CROSS_ENTROPIES @ [2, 4, -0.3] / 3)


def test_smoothed_particle_loss_matches_its_formula():
    label_probabilities = 0.9 * np.array([0.8, 0.5, 0.1]) + 0.05
    expected = -np.mean(0.95 * np.log(label_probabilities) + 0.05 * np.log(1 - label_probabilities))
    assert float(ParticleLoss(smoothing=0.1)(LABELS, PROBABILITIES)) == pytest.approx(expected)


def test_bounded_loss_of_a_certain_wrong_prediction_is_below_its_bound():
    assert 4 < float(BoundedCrossEntropy()(np.array([2]), np.array([[1.0, 0, 0]]))) < np.log(3 / 0.02)


def test_bounded_loss_is_minimal_at_the_signed_class_fraction():
    grid = np.linspace(0, 1, 101)
    probabilities = np.stack([1 - grid, grid], axis=1)
    loss = BoundedCrossEntropy(reduction=None)
    total = (3 - 2) * loss(np.ones(101), probabilities) + (10 - 1) * loss(np.zeros(101), probabilities)
    assert grid[np.argmin(total)] == pytest.approx(0.1)


@pytest.mark.parametrize("loss", [BoundedCrossEntropy(0.1), ParticleLoss(smoothing=0.1)])
def test_smoothing_is_serialized(loss):
    assert keras.losses.deserialize(keras.losses.serialize(loss)).smoothing == 0.1


@pytest.mark.parametrize(("loss_type", "smoothing"), [(BoundedCrossEntropy, 0), (ParticleLoss, 1), (ParticleLoss, -1)])
def test_invalid_smoothing_is_rejected(loss_type, smoothing):
    with pytest.raises(ValueError, match="smoothing"):
        loss_type(smoothing=smoothing)


def test_tagger_that_memorizes_negative_weights_does_not_diverge(jets):
    events = jets[:16].with_columns(weight=np.tile([1.0, 1, 1, -1], 4))
    preset = replace(PRESETS["residual"], blocks=1, width=16, gap_width=4, k=4)
    model = preset.build(events)
    model.compile(keras.optimizers.Adam(0.02), model.loss)
    batch = preset.batches(model, events, training=False)[0]
    losses = [model.train_on_batch(*batch, return_dict=True)["loss"] for _ in range(150)]
    assert -np.log(2 / 0.02) / 4 < min(losses) < 0


def test_event_weights_reach_the_particle_loss():
    events = abcnet_tf.load(abcnet_tf.sample_path("pileup"))[:2]
    weighted = events.with_columns(weight=np.array([3e-9, -1e-9]))
    preset = replace(PARTICLE_PRESETS["residual"], k=4, blocks=1, width=8, gap_width=4, among=6)
    model = preset.build(weighted)
    inputs, _, weights = preset.batches(model, weighted, training=False)[0]
    is_first = inputs["npu"] == events.per_event["npu"][0]
    assert weights[is_first] / weights[~is_first] == pytest.approx([-3])
    assert model.loss.smoothing > 0
