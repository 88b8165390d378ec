from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from click.testing import CliRunner

from abcnet_tf import InputError
from abcnet_tf.cli import main
from abcnet_tf.core import kinematics
from abcnet_tf.core.io.event_files import read_events
from abcnet_tf.pileup import true_jets
from abcnet_tf.simulate import pileup
from abcnet_tf.simulate.dijets import find_reco_jets, find_truth_jets

pytest.importorskip("pythia8mc")
pytest.importorskip("fastjet")


@pytest.fixture(scope="module")
def minimum_bias():
    return list(islice(pileup.generate_collisions(pileup.MINIMUM_BIAS, np.random.default_rng(0)), 160))


@pytest.fixture(scope="module")
def simulate_events(minimum_bias, tmp_path_factory):
    """Runs the command with cached minimum-bias collisions, because their generator takes seconds to initialize."""
    generate_collisions = pileup.generate_collisions

    def generate_with_cache(commands, rng):
        return iter(minimum_bias) if commands == pileup.MINIMUM_BIAS else generate_collisions(commands, rng)

    def run_command(*arguments):
        path = tmp_path_factory.mktemp("pileup") / "events.h5"
        with patch.object(pileup, "generate_collisions", generate_with_cache):
            command = ["simulate", "pileup", str(path), "--workers", "1", *arguments]
            result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return read_events(path, kind="pileup")

    return run_command


@pytest.fixture(scope="module")
def events(simulate_events):
    return simulate_events("--events", "12", "--npu", "140", "--fixed")


@pytest.fixture(scope="module")
def uniform_npu_events(simulate_events):
    return simulate_events("--events", "4", "--seed", "7", "--npu", "0-30")


@pytest.fixture(scope="module")
def zero_npu_events(simulate_events):
    return simulate_events("--events", "4", "--seed", "7", "--npu", "0")


def test_fixed_npu_is_exact(events):
    assert events.per_event["npu"].tolist() == [140] * 12


def test_particles_are_massless_and_pass_the_cuts(events):
    p4 = events.particles["p4"]
    assert (kinematics.compute_mass(p4) < 1e-3 * p4[:, 3]).all()
    assert np.abs(kinematics.compute_eta(p4)).max() < 4
    assert kinematics.compute_pt(p4[events.particles["charged"]]).min() > 0.5


def test_particles_are_sorted_by_pt(events):
    assert (np.diff(kinematics.compute_pt(events[0].particles["p4"])) <= 0).all()


def test_particles_belong_to_matched_jets(events):
    truth = events.particles["truth_jet"]
    reco = events.particles["reco_jet"]
    assert events.particles["label"][truth >= 0].all()
    assert ((truth >= 0) | (reco >= 0)).all()
    assert np.mean(reco[truth >= 0] == truth[truth >= 0]) > 0.95


@pytest.mark.parametrize("column", ["puppi_weight", "sk_weight"])
def test_baseline_weight_of_a_track_is_its_label(events, column):
    charged = events.particles["charged"]
    np.testing.assert_array_equal(events.particles[column][charged], events.particles["label"][charged])


def test_truth_jets_are_sorted_and_pass_the_pt_cut(events):
    leading_pt, subleading_pt = true_jets(events)["jet_pt"].T
    assert (leading_pt >= subleading_pt).all()
    assert subleading_pt.min() > 100


def test_pileup_density_matches_an_independent_simulation(events):
    is_pileup = events.particles["label"] == 0
    assert is_pileup.sum() / 12 == pytest.approx(352, rel=0.25)
    assert events.particles["charged"][is_pileup].mean() == pytest.approx(0.19, abs=0.03)


def test_same_seed_gives_the_same_events(simulate_events, uniform_npu_events):
    repeated = simulate_events("--events", "4", "--seed", "7", "--npu", "0-30")
    np.testing.assert_array_equal(repeated.particles["p4"], uniform_npu_events.particles["p4"])


def test_npu_varies_within_its_range(uniform_npu_events):
    npu = uniform_npu_events.per_event["npu"]
    assert npu.min() < npu.max() <= 30


def test_samples_that_differ_in_npu_share_no_hard_collision(uniform_npu_events, zero_npu_events):
    assert not np.isin(true_jets(zero_npu_events)["jet_pt"], true_jets(uniform_npu_events)["jet_pt"]).any()


def test_reco_jets_without_pileup_are_the_truth_jets(zero_npu_events):
    particles = zero_npu_events.particles
    assert particles["label"].all()
    assert particles["puppi_weight"].all()
    np.testing.assert_array_equal(particles["reco_jet"], particles["truth_jet"])


@pytest.fixture(scope="module")
def overlays(minimum_bias):
    rng = np.random.default_rng(1)
    hard = list(islice(pileup.generate_collisions(pileup.HARD_PROCESS, rng), 12))
    pairs = zip(hard, find_truth_jets([collision.p4 for collision in hard]), strict=True)
    return [pileup.overlay_pileup(collision, truth, minimum_bias, rng) for collision, truth in pairs if truth]


def test_local_clustering_matches_full_event_clustering(overlays):
    arguments = ([event.p4 for event in overlays], [event.truth for event in overlays])
    assert len(overlays) > 5
    for local, full in zip(find_reco_jets(*arguments), find_reco_jets(*arguments, max_delta_r=np.inf), strict=True):
        np.testing.assert_array_equal(local.jet_index, full.jet_index)


def test_reused_pileup_is_rotated(overlays):
    first, second = (event.p4[~event.leading] for event in overlays[:2])
    np.testing.assert_allclose(kinematics.compute_pt(first), kinematics.compute_pt(second))
    assert np.median(kinematics.compute_delta_r(first, second)) > 1


@pytest.mark.parametrize(("npu", "fixed"), [(201, False), (-1, False), ((50, 20), False), (2.5, True), ((1, 2), True)])
def test_invalid_npu_is_rejected(npu, fixed, tmp_path):
    with pytest.raises(InputError, match="NPU"):
        pileup.simulate_pileup(tmp_path / "x.h5", events=1, seed=0, npu=npu, fixed=fixed)
    assert not list(tmp_path.iterdir())
