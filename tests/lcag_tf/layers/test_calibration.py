import numpy as np
import pytest
from scipy.special import expit

from lcag_tf.layers import Calibration

GRID = np.linspace(-8, 8, 17)


def sample_overconfident_predictions(count=50_000):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 4, count)
    return logits, rng.uniform(size=count) < expit(logits / 2 - 1)


def test_adapt_corrects_overconfident_logits():
    calibration = Calibration()
    calibration.adapt(*sample_overconfident_predictions())
    np.testing.assert_allclose(calibration(GRID), expit(GRID / 2 - 1), atol=0.03)


def test_reset_restores_the_identity():
    calibration = Calibration()
    calibration.adapt(*sample_overconfident_predictions(100))
    calibration.reset_state()
    np.testing.assert_allclose(calibration(GRID), expit(GRID), atol=1e-6)


def test_few_correct_predictions_give_no_certainty():
    calibration = Calibration()
    calibration.adapt(np.array([0.0, 1.0, np.inf]), np.ones(3, bool))
    assert 0.5 < float(calibration(np.zeros(1))[0]) < 0.8


@pytest.mark.parametrize("scale", [1.0, 1e-9])
def test_signed_weights_give_the_weighted_purity(scale):
    # The correct predictions have a total weight of 3, and the incorrect ones 2 - 1.
    is_correct = np.tile([True, False, False], 2000)
    calibration = Calibration()
    calibration.adapt(np.zeros(len(is_correct)), is_correct, scale * np.tile([3, 2, -1], 2000))
    assert float(calibration(np.zeros(1))[0]) == pytest.approx(0.75, abs=0.005)


def test_non_positive_total_weight_keeps_the_identity():
    calibration = Calibration()
    calibration.adapt(np.zeros(2), np.array([True, False]), np.array([1.0, -2.0]))
    np.testing.assert_allclose(calibration(GRID), expit(GRID), atol=1e-6)
