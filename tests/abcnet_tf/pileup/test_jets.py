import numpy as np
import pytest

from abcnet_tf import Events, InputError
from abcnet_tf.core import kinematics
from abcnet_tf.pileup import corrected_jets, reweighted, true_jets

# Event 0 has two particles at a right angle and one opposite the first. Event 1 has one jet and a particle outside it.
P4 = kinematics.make_massless_p4(np.array([3.0, 8, 5, 7, 2]), np.zeros(5), np.pi * np.array([0, 0.5, 1, 0, 1]))
EVENTS = Events(
    np.array([3, 2]),
    {
        "p4": P4,
        "reco_jet": np.array([0, 0, 1, 0, -1]),
        "truth_jet": np.array([0, -1, 1, 0, 0]),
        "slot": np.array([0, 1, 3, 2, 3]),
    },
)
SLOT_WEIGHTS = np.array([[1, 0.5, np.nan, 1], [np.nan, np.nan, 1, np.nan]])


def test_slot_weights_scale_their_particles():
    np.testing.assert_allclose(reweighted(EVENTS, SLOT_WEIGHTS), P4 * np.array([1, 0.5, 1, 1, 0])[:, None])


@pytest.mark.parametrize("shape", [(4,), (2, 3), (3, 4), (2, 4, 1)])
def test_weights_of_another_shape_are_rejected(shape):
    with pytest.raises(InputError, match=r"\[5\] or \[2, at least 4\]"):
        reweighted(EVENTS, np.ones(shape))


def test_corrected_jets_are_weighted_sums():
    jets = corrected_jets(EVENTS, SLOT_WEIGHTS)
    np.testing.assert_allclose(jets["jet_pt"], [[5, 5], [7, np.nan]])
    np.testing.assert_allclose(jets["jet_mass"], [[24**0.5, 0], [0, np.nan]], atol=1e-6)
    np.testing.assert_allclose(jets["dijet_mass"], [(144 - 4 - 16) ** 0.5, np.nan])


def test_true_jets_use_the_truth_jet_column():
    np.testing.assert_allclose(true_jets(EVENTS)["jet_pt"], [[3, 5], [5, np.nan]])
