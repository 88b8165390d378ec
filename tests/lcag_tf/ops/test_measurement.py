"""The error propagation, against the spread of simulated measurements."""

import numpy as np
import pytest
from keras import ops

from abcnet_tf.core.kinematics import compute_mass
from lcag_tf.ops.measurement import ERROR_UNIT, Measurement
from lcag_tf.ops.tensors import compute_norm
from lcag_tf.simulate.b_detector import PHOTON_RESOLUTION, TRACK_RESOLUTION

EVENT_COUNT = 4000
PI0_MASS = 0.135
OPENING_ANGLE = 2 * np.arcsin(PI0_MASS / (2 * np.sqrt(0.5 * 0.4)))
#: The two photons of a π⁰, and a kaon.
TRUE_P3 = np.array([[0.5, 0, 0], [0.4 * np.cos(OPENING_ANGLE), 0.4 * np.sin(OPENING_ANGLE), 0], [-0.6, 0, 0.8]])
LEAF_MASSES = np.array([[0], [0], [0.494]])


@pytest.fixture(scope="module")
def smeared_measurement():
    """The leaves, with the toy detector's errors on the magnitude and on each component of the momentum."""
    rng = np.random.default_rng(0)
    magnitude_error, component_error = np.array([PHOTON_RESOLUTION, PHOTON_RESOLUTION, TRACK_RESOLUTION]).T[..., None]
    p3 = TRUE_P3 * (1 + magnitude_error * rng.normal(size=(EVENT_COUNT, 3, 1)))
    p3 += component_error * np.linalg.norm(TRUE_P3, axis=1, keepdims=True) * rng.normal(size=p3.shape)
    p4 = np.concatenate([p3, np.hypot(np.linalg.norm(p3, axis=-1, keepdims=True), LEAF_MASSES)], axis=-1)
    charge = np.tile(np.float32([0, 0, 1]), (EVENT_COUNT, 1))
    return Measurement(ops.convert_to_tensor(p4.astype("float32")), ops.convert_to_tensor(charge))


def fit_photon_pair(measurement):
    pair_probability = np.tile(np.float32([[0, 1, 0], [1, 0, 0], [0, 0, 0]]), (EVENT_COUNT, 1, 1))
    return measurement.fit_pair_masses(pair_probability, np.log(np.float32(PI0_MASS)))


def compute_log_mass_spread(p4):
    return np.log(compute_mass(np.sum(p4, axis=1))).std()


def test_pair_resolution_matches_the_spread(smeared_measurement):
    expected = compute_log_mass_spread(smeared_measurement.momenta.p4[:, :2])
    assert np.mean(smeared_measurement.pair_resolution[:, 0, 1]) == pytest.approx(expected, rel=0.05)


def test_fit_moves_the_pair_to_the_mass(smeared_measurement):
    p4 = fit_photon_pair(smeared_measurement).p4
    np.testing.assert_allclose(np.percentile(compute_mass(p4[:, 0] + p4[:, 1]), [5, 95]), PI0_MASS, rtol=0.01)


def test_fit_narrows_the_total_mass(smeared_measurement):
    fitted_spread = compute_log_mass_spread(fit_photon_pair(smeared_measurement).p4)
    assert fitted_spread < 0.9 * compute_log_mass_spread(smeared_measurement.momenta.p4)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_total_resolution_matches_the_spread(smeared_measurement, is_fitted):
    momenta = fit_photon_pair(smeared_measurement) if is_fitted else smeared_measurement.momenta
    total = ops.sum(momenta.p4, axis=1, keepdims=True)
    gradient = momenta.compute_log_mass_gradient(ops.ones((EVENT_COUNT, 1, 3)), total, momenta.compute_mass(total))
    assert ERROR_UNIT * np.mean(compute_norm(gradient)) == pytest.approx(compute_log_mass_spread(momenta.p4), rel=0.05)
