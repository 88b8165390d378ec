"""The losses, the metrics and the augmentation."""

import json
from itertools import product

import keras
import numpy as np
import pytest
from scipy.special import softmax

from abcnet_tf.core.kinematics import compute_mass
from lcag_tf.lcag import are_valid
from lcag_tf.models import EntryAccuracy, LCAGLoss, PerfectLCAG, ValidTrees, class_weights, rotate
from tests.helpers.design import make_random_particles
from tests.helpers.random_trees import make_random_lcags

LCAGS = make_random_lcags(np.arange(6) < np.array([[6], [3], [4]]))


def read_peer_cases(samples, kind):
    cases = json.loads((samples / "trees/peer_cases.json").read_text())["cases"]
    return [case for case in cases if case["kind"] == kind]


def enumerate_four_leaf_matrices(values):
    entries = list(product(values, repeat=6))
    matrices = np.zeros((len(entries), 4, 4), int)
    matrices[:, *np.triu_indices(4, 1)] = entries
    return matrices + matrices.swapaxes(1, 2)


def make_random_logits():
    """Return logits for `LCAGS` with NaN on padding, and the probabilities of the true off-diagonal entries."""
    logits = np.random.default_rng(0).normal(size=(3, 6, 6, 6)).astype("float32")
    logits[LCAGS < 0] = np.nan
    is_entry = LCAGS > 0
    return logits, softmax(logits[is_entry], axis=-1)[np.arange(is_entry.sum()), LCAGS[is_entry]]


def rotate_copies():
    batch = {name: column.repeat(2000, axis=0) for name, column in make_random_particles([3], 4).items()}
    return batch["p4"], rotate(batch, np.random.default_rng(0))["p4"]


@pytest.mark.parametrize(("gamma", "weights"), [(0, None), (2.5, [9, 1, 2, 3, 4, 5])])
def test_deserialized_loss_matches_the_formula(gamma, weights):
    logits, p = make_random_logits()
    expected = np.average(-((1 - p) ** gamma) * np.log(p), weights=weights and np.take(weights, LCAGS[LCAGS > 0]))
    config = keras.saving.serialize_keras_object(LCAGLoss(gamma=gamma, weights=weights))
    assert float(keras.saving.deserialize_keras_object(config)(LCAGS, logits)) == pytest.approx(expected, rel=1e-5)


def test_loss_applies_signed_event_weights():
    logits, p = make_random_logits()
    weights = np.array([2.0, -1.0, 0.5])
    expected = np.mean(-np.log(p) * weights.repeat((LCAGS > 0).sum(axis=(1, 2))))
    assert float(LCAGLoss()(LCAGS, logits, weights)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("weight", "expected"), [(1, 1000), (-1, -10)])
def test_loss_is_clipped_for_negative_weights_only(weight, expected):
    logits = np.tile(np.float32([1000, 0]), (1, 2, 2, 1))
    actual = LCAGLoss()(np.array([[[0, 1], [1, 0]]]), logits, np.array([weight]))
    assert float(actual) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("as_logits", [False, True])
@pytest.mark.parametrize(("metric", "expected"), [(PerfectLCAG, 2 / 3), (ValidTrees, 2 / 3), (EntryAccuracy, 47 / 48)])
def test_metrics_exclude_padding_and_diagonal(metric, expected, as_logits):
    predicted = np.where(LCAGS > 0, LCAGS, 5)
    predicted[0, 0, 1] = 0
    assert float(metric()(LCAGS, np.eye(6)[predicted] if as_logits else predicted)) == pytest.approx(expected)


def test_valid_trees_accepts_exactly_the_four_leaf_trees():
    matrices = enumerate_four_leaf_matrices([1, 2, 3])
    assert float(ValidTrees()(matrices, matrices)) == pytest.approx(60 / 729)
    assert float(ValidTrees()(matrices, matrices, are_valid(matrices))) == 1


def test_valid_trees_with_strays_accepts_exactly_the_matrices_with_one_tree():
    matrices = enumerate_four_leaf_matrices(range(4))
    is_valid = are_valid(matrices, strays=True)
    # With generations up to 3, four leaves have 60 trees, three have 12 and two have 3.
    assert (are_valid(matrices).sum(), is_valid.sum()) == (60, 60 + 4 * 12 + 6 * 3)
    assert float(ValidTrees(strays=True)(matrices, matrices)) == pytest.approx(is_valid.mean())
    assert float(ValidTrees(strays=True)(matrices, matrices, is_valid)) == 1


@pytest.mark.parametrize(("kind", "metric"), [("perfect_lcag", PerfectLCAG), ("valid_tree_rate", ValidTrees)])
def test_metrics_match_the_authors_cases(samples, kind, metric):
    cases = [case for case in read_peer_cases(samples, kind) if not case["input"].get("drop_disconnected_leaves")]
    assert len(cases) >= 4
    for case in cases:
        lcags = np.array(case["input"]["truth"])
        lcags[np.isin(lcags, case["input"]["ignore_values"])] = -1
        assert float(metric()(lcags, np.array(case["input"]["prediction"]))) == case["expected"]["value"], case["id"]


def test_valid_trees_with_strays_matches_the_authors_cases(samples):
    cases = [case for case in read_peer_cases(samples, "valid_tree_rate") if case["input"]["drop_disconnected_leaves"]]
    assert len(cases) >= 3
    for case in cases:
        lcags = np.array(case["input"]["truth"])
        predicted = np.array(case["input"]["prediction"])
        assert float(ValidTrees(strays=True)(lcags, predicted)) == case["expected"]["value"], case["id"]
        assert are_valid(predicted * (lcags >= 0), strays=True).mean() == case["expected"]["value"], case["id"]


def test_class_weights_are_inverse_counts():
    assert class_weights(np.array([-1, 1, 1, 1, 3]), 4) == pytest.approx([1, 0.25, 1, 0.75])


def test_class_weights_match_the_authors_cases(samples):
    cases = read_peer_cases(samples, "class_weights")
    assert cases
    for case in cases:
        entries = np.concatenate([np.ravel(matrix) for matrix in case["input"]["labels"]])
        assert class_weights(entries, case["input"]["num_classes"]) == pytest.approx(case["expected"]["weights"])


def test_rotation_preserves_masses_and_padding():
    original, rotated = rotate_copies()
    np.testing.assert_allclose(
        compute_mass(rotated[:, :2].sum(axis=1)), compute_mass(original[:, :2].sum(axis=1)), rtol=1e-4
    )
    assert not rotated[:, 3].any()


def test_rotation_is_isotropic():
    _, rotated = rotate_copies()
    direction = rotated[:, 0, :3] / np.linalg.norm(rotated[:, 0, :3], axis=1, keepdims=True)
    np.testing.assert_allclose(direction.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose((direction**2).mean(axis=0), 1 / 3, atol=0.03)
