import numpy as np
import pytest

from abcnet_tf import Events, InputError, Weighting
from abcnet_tf.core.kinematics import make_massless_p4


def make_jets(labels, weights=None, pt=None, eta=None):
    """Return jets of one particle each."""
    ones = np.ones(len(labels))
    p4 = make_massless_p4(ones if pt is None else pt, 0 * ones if eta is None else eta, 0 * ones)
    per_jet = {"label": np.array(labels), "weight": ones if weights is None else np.array(weights, float)}
    return Events(ones.astype(int), {"p4": p4}, per_jet)


@pytest.mark.parametrize("negative_fraction", [0, 0.15])
def test_matching_equalizes_the_spectra_and_keeps_the_totals(negative_fraction):
    rng = np.random.default_rng(0)
    labels = (rng.random(60_000) < 0.3).astype(int)
    pt = 200 + rng.exponential(50 + 50 * labels)
    eta = rng.normal(0.5 * labels, 1)
    signs = np.where(rng.random(60_000) < negative_fraction, -1, 1)
    weights = Weighting(match_spectra=True)(make_jets(labels, signs, pt, eta)).per_event["weight"]
    totals = np.bincount(labels, signs)
    np.testing.assert_allclose(np.bincount(labels, weights), totals)
    assert (weights * signs >= 0).all()
    for values in (pt, eta):
        difference_before = np.diff(np.bincount(labels, signs * values) / totals)
        assert abs(np.diff(np.bincount(labels, weights * values) / totals)) < 0.06 * abs(difference_before)


@pytest.mark.parametrize("labels", [[0, 0, 1], [1, 1, 21], [-1, -1, 1]])
def test_class_factors_multiply_the_weights(labels):
    assert Weighting(classes=[2, 3])(make_jets(labels, [-1, 5, 2])).per_event["weight"].tolist() == [-2, 10, 6]


def test_balancing_equalizes_the_signed_totals():
    weights = Weighting(classes="balanced")(make_jets([0, 0, 1], [-1, 5, 2])).per_event["weight"]
    np.testing.assert_allclose(weights, [-3 / 4, 15 / 4, 3])


@pytest.mark.parametrize(("labels", "factors"), [([0, 1], [1]), ([0, 2], [1, 2, 3])])
def test_wrong_number_of_factors_is_rejected(labels, factors):
    with pytest.raises(InputError, match="must be 2 numbers"):
        Weighting(classes=factors)(make_jets(labels))


def test_class_without_a_positive_total_is_rejected():
    with pytest.raises(InputError, match="the class '0' sum to 0"):
        Weighting(classes="balanced")(make_jets([0, 0, 1], [1, -1, 1]))


def test_classes_that_do_not_overlap_cannot_be_matched():
    with pytest.raises(InputError, match="do not overlap"):
        Weighting(match_spectra=True)(make_jets(np.arange(100) // 50, pt=np.linspace(100, 200, 100)))
