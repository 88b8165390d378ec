import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.layers.inputs.photon_pairs import find_photon_pairs

PION_MASS = 0.1349768


def test_photons_of_boosted_pions_are_paired():
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(6, 3))
    pions = kinematics.make_massless_p4(np.geomspace(0.3, 60, 6), rng.normal(2, 0.2, 6), rng.normal(0, 0.2, 6))
    pions[:, 3] = np.hypot(pions[:, 3], PION_MASS)
    rest_frame_p4 = np.c_[directions / np.linalg.norm(directions, axis=1, keepdims=True), np.ones(6)] * PION_MASS / 2
    photons = np.concatenate(
        [kinematics.boost(rest_frame_p4 * [sign, sign, sign, 1], pions, np.full(6, PION_MASS)) for sign in (1, -1)]
    )
    is_neutral = np.float32(np.arange(12) != 11)[None, :, None]  # This leaves photon 5 without a partner.
    outputs = find_photon_pairs(np.float32(photons)[None, :, :3], is_neutral)
    partner_slot, scores = (np.asarray(output)[0] for output in outputs)
    is_paired = np.arange(12) % 6 != 5
    np.testing.assert_array_equal(partner_slot[is_paired], (np.arange(12)[is_paired] + 6) % 12)
    assert scores[is_paired].min() > 0.99
    assert scores[~is_paired, 0].max() < 1e-3
