import numpy as np
import pytest

import lcag_tf
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.kinematics import compute_mass
from lcag_tf.lcag import are_strays, are_valid
from lcag_tf.simulate.b_detector import BDetector


@pytest.fixture(scope="module", name="decays")
def simulate_decays(tmp_path_factory):
    pytest.importorskip("pythia8mc")
    return lcag_tf.simulate_b_decays(tmp_path_factory.mktemp("b") / "b.h5", events=3000, min_leaves=2, max_leaves=40)


def test_sample_has_the_documented_fractions(decays):
    assert np.mean((decays.counts >= 3) & (decays.counts <= 16)) == pytest.approx(0.93, abs=0.015)
    assert decays.per_event["semileptonic"].mean() == pytest.approx(0.25, abs=0.03)


def test_trees_are_valid_and_have_only_detectable_leaves(decays):
    assert set(abs(decays.particles["pdg_id"])) == {11, 13, 22, 211, 321, 2212}
    assert are_valid(decays.padded()["lcag"]).all()


def test_b_mesons_have_the_momentum_of_an_upsilon_decay(decays):
    total = decays.sum_per_event(decays.particles["p4"])
    is_complete = abs(compute_mass(total) - 5.2795) < 0.01
    assert np.median(np.linalg.norm(total[is_complete, :3], axis=1)) == pytest.approx(0.33, abs=0.02)


@pytest.mark.parametrize(("name", "expected"), [("pi0", 0.135), ("K_S0", 0.4976)])
def test_named_nodes_have_their_mass(decays, name, expected):
    masses = [node.mass for tree in lcag_tf.true_trees(decays[:1500]) for node in tree.nodes if node.name == name]
    assert np.median(masses) == pytest.approx(expected, abs=0.002)


def test_oscillated_b0_is_named_for_its_flavour_at_decay(decays):
    # A fifth of the B⁰ oscillate. B⁰ (511) decays to μ⁺ (-13).
    roots = [tree.root for tree in lcag_tf.true_trees(decays[decays.per_event["semileptonic"]])]
    signs = [
        np.sign(root.pdg_id * child.pdg_id)
        for root in roots
        for child in root.children
        if abs(root.pdg_id) == 511 and abs(child.pdg_id) == 13
    ]
    assert len(signs) > 40
    assert np.mean(signs) < -0.9


def test_leaf_order_is_independent_of_the_tree(decays):
    lcag = decays[decays.counts >= 6].padded()["lcag"]
    assert np.mean(lcag[:, 0, 1] == 1) == pytest.approx(np.mean(lcag[:, 0, 5] == 1), abs=0.03)


def test_events_depend_only_on_the_seed(tmp_path):
    pytest.importorskip("pythia8mc")
    first, repeated, other = (
        lcag_tf.simulate_b_decays(tmp_path / f"{index}.h5", events=300, seed=seed, whole_event=True)
        for index, seed in enumerate([1, 1, 2])
    )
    np.testing.assert_array_equal(first.particles["p4"], repeated.particles["p4"])
    assert first.counts.tolist() != other.counts.tolist()


def test_whole_event_has_both_b_mesons(decays, tmp_path):
    events = lcag_tf.simulate_b_decays(tmp_path / "out.h5", events=300, seed=1, whole_event=True)
    assert events.counts.mean() == pytest.approx(2 * decays.counts.mean(), abs=1)
    child_id_sums = [sum(child.pdg_id for child in tree.root.children) for tree in lcag_tf.true_trees(events)]
    assert np.mean(np.isin(child_id_sums, [0, 1022, -1022])) > 0.97


def make_flat_decays(count):
    """Trees of a photon along x and kaons along y and z, whose charge alternates between events."""
    sign = np.repeat(np.tile([1, -1], count // 2), 3)
    particles = {
        "p4": np.tile(np.column_stack([np.eye(3), np.ones(3)]), (count, 1)),
        "pdg_id": np.where(np.arange(3 * count) % 3, 321 * sign, 22),
        "lineage": np.column_stack([np.repeat(np.arange(count), 3), 511 * sign])[:, None],
    }
    return Events(np.full(count, 3), particles)


def test_momentum_resolutions():
    events = BDetector().measure_decays(make_flat_decays(6000), np.random.default_rng(0))
    p4 = events.particles["p4"]
    photons = p4[events.particles["pdg_id"] == 22]
    tracks = p4[p4[:, 2] > 0.5]
    np.testing.assert_allclose(photons[:, :3].std(axis=0), [np.hypot(0.03, 0.008), 0.008, 0.008], rtol=0.04)
    np.testing.assert_allclose(tracks[:, :3].std(axis=0), [0.002, 0.002, np.hypot(0.004, 0.002)], rtol=0.04)
    np.testing.assert_allclose(compute_mass(tracks), 0.4937, atol=1e-4)


def test_losses_follow_a_binomial_distribution():
    events = BDetector(loss=0.2, min_leaves=2).measure_decays(make_flat_decays(6000), np.random.default_rng(0))
    assert np.bincount(events.counts)[2:] / 6000 == pytest.approx([3 * 0.8**2 * 0.2, 0.8**3], abs=0.02)


def test_misidentification_changes_id_and_mass_but_not_charge():
    events = BDetector(misid=0.4).measure_decays(make_flat_decays(6000), np.random.default_rng(0))
    absolute_id = abs(events.particles["pdg_id"])
    fractions = [np.mean(absolute_id[absolute_id != 22] == pdg_id) for pdg_id in (11, 13, 211, 321, 2212)]
    assert fractions == pytest.approx([0.1, 0.1, 0.1, 0.6, 0.1], abs=0.02)
    np.testing.assert_allclose(compute_mass(events.particles["p4"][absolute_id == 2212]), 0.9383, atol=1e-4)
    flavour = np.sign(events.padded()["ancestor"][:, 0, 1])[events.event_of_particle]
    np.testing.assert_array_equal(events.particles["charge"], flavour * (absolute_id != 22))


@pytest.mark.parametrize(("poisson", "standard_deviation"), [(False, 0), (True, 2**0.5)])
def test_background_is_fake_photons_and_tracks_of_the_other_tree(poisson, standard_deviation):
    arrays = (
        BDetector(strays=2, poisson=poisson).measure_decays(make_flat_decays(4000), np.random.default_rng(0)).padded()
    )
    is_background = are_strays(arrays["lcag"])
    is_photon = arrays["pdg_id"] == 22
    assert (is_background.sum(axis=1).mean(), is_background.sum(axis=1).std()) == pytest.approx(
        (2, standard_deviation), abs=0.06
    )
    assert ((arrays["mask"] & ~is_background).sum(axis=1) == 3).all()
    assert is_photon[is_background].mean() == pytest.approx(0.55 if poisson else 0.5, abs=0.02)
    assert arrays["p4"][is_background & is_photon][:, 3].mean() == pytest.approx(0.15, abs=0.01)
    flavour = np.sign(arrays["ancestor"].sum(axis=(1, 2), where=arrays["lcag"] > 0))
    assert (arrays["charge"] * flavour[:, None] == -1)[is_background & ~is_photon].all()
    assert is_background[:, 0].mean() == pytest.approx(is_background[:, 2].mean(), abs=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"misid": 5}, "misid must be a fraction"),
        ({"strays": 1.5}, "must be an integer"),
        ({"strays": float("nan")}, "strays must be from 0 to 37"),
        ({"min_leaves": 9, "max_leaves": 8}, "not 9 to 8"),
    ],
)
def test_invalid_settings_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        BDetector(**options)
