import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.layers.inputs.cone_sums import RADII, compute_cone_sums
from tests.helpers.tensor_float_32 import emulate_tensor_float_32


def make_event():
    """Return η and φ of nine particles around φ = ±π, and the four-momenta of the first five."""
    rng = np.random.default_rng(0)
    pt = rng.uniform(1, 9, 5)
    points = np.c_[rng.normal(1, 0.2, 9), np.angle(np.exp(1j * rng.normal(np.pi, 0.2, 9)))]
    return points, kinematics.make_massless_p4(pt, *points[:5].T)


def compute_features(points, p4):
    arguments = (points, kinematics.compute_pt(p4)[:, None], p4[:, :3])
    return compute_cone_sums(*(np.float32(values[None]) for values in arguments))[0].numpy()


def compute_squared_distances(points):
    delta_eta, delta_phi = (points[:5, None] - points).T
    return delta_eta**2 + np.angle(np.exp(1j * delta_phi)) ** 2


def test_cone_sums_match_their_definition():
    points, p4 = make_event()
    weights = [(1 - np.eye(9, 5)) / (1 + compute_squared_distances(points) / radius**2) ** 2 for radius in RADII]
    expected = np.log(0.01 + np.array(weights) @ kinematics.compute_pt(p4))
    np.testing.assert_allclose(compute_features(points, p4)[:, : len(RADII)].T, expected, atol=1e-4)


def test_local_jet_matches_its_definition_under_tensor_float_32():
    points, p4 = make_event()
    with emulate_tensor_float_32():
        *_, log_jet_pt, delta_r, _, _ = compute_features(points, p4).T
    jet = np.exp(-(compute_squared_distances(points) ** 2) / 0.8**4) @ p4
    np.testing.assert_allclose(log_jet_pt, np.log1p(kinematics.compute_pt(jet)), atol=1e-5)
    expected = np.sqrt(kinematics.compute_delta_r(kinematics.make_massless_p4(1, *points.T), jet) ** 2 + 1e-5)
    np.testing.assert_allclose(delta_r, expected, atol=1e-5)
