import numpy as np
import pytest
import tensorflow as tf

from abcnet_tf.core import kinematics
from abcnet_tf.layers import JetFeatures
from tests.helpers.design import make_degenerate_particles

pytestmark = pytest.mark.usefixtures("shape_mode")


def test_features_match_the_definitions_in_the_paper(jets):
    batch = jets[:20].padded(["p4", "mask"])
    cloud = JetFeatures(ids=None)({"p4": batch["p4"][:, ::-1], "mask": batch["mask"][:, ::-1]})
    for event, count in enumerate(jets.counts[:20]):
        p4 = batch["p4"][event, :count].astype(float)
        energy = p4[:, 3] = np.linalg.norm(p4[:, :3], axis=1)
        jet = p4.sum(axis=0)
        pt = kinematics.compute_pt(p4)
        delta_eta = kinematics.compute_eta(p4) - kinematics.compute_eta(jet)
        delta_phi = np.angle((p4[:, 0] + 1j * p4[:, 1]) / (jet[0] + 1j * jet[1]))
        logarithms = np.log([pt, energy, pt / kinematics.compute_pt(jet), energy / jet[3]])
        expected = np.array([delta_eta, delta_phi, *logarithms, np.hypot(delta_eta, delta_phi)]).T
        np.testing.assert_allclose(cloud["features"][event, :count], expected, atol=1e-5)
        expected_globals = [np.log1p(kinematics.compute_mass(jet)), np.log(kinematics.compute_pt(jet))]
        np.testing.assert_allclose(cloud["globals"][event], expected_globals, rtol=1e-5)


def test_features_do_not_depend_on_particle_masses(jets):
    batch = jets[:5].padded(["p4", "mask"])
    layer = JetFeatures(ids=None)
    massive = {**batch, "p4": batch["p4"] + np.float32([0, 0, 0, 1])}
    np.testing.assert_array_equal(layer(massive)["features"], layer(batch)["features"])


def test_gradients_are_finite_on_degenerate_events():
    batch = make_degenerate_particles()
    p4 = tf.Variable(batch["p4"])
    with tf.GradientTape() as tape:
        cloud = JetFeatures()({**batch, "p4": p4 + 0})
        total = tf.reduce_sum(cloud["features"]) + tf.reduce_sum(cloud["globals"])
    assert np.isfinite(tf.convert_to_tensor(tape.gradient(total, p4))).all()


def test_slots_give_the_input_position_of_each_sorted_particle():
    p4 = kinematics.make_massless_p4(np.array([[2.0, 9.0, 1.0, 5.0]]), np.zeros((1, 4)), np.zeros((1, 4)))
    cloud = JetFeatures(ids=None)({"p4": p4, "mask": np.array([[True, False, True, True]])}, with_slots=True)
    np.testing.assert_array_equal(cloud["slot"], [[3, 0, 2, -1]])


def test_unknown_id_encoding_is_rejected():
    with pytest.raises(ValueError, match="Received: ids='pdg'"):
        JetFeatures(ids="pdg")
