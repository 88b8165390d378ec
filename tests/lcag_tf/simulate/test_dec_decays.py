"""`simulate_dec`, from the files to the trees."""

import os
from collections import Counter
from importlib.resources import files

import numpy as np
import pytest
from scipy import stats

import lcag_tf
from abcnet_tf.core import kinematics
from lcag_tf import species
from lcag_tf.simulate.decay_table import DecayTable
from tests.helpers.dec_files import MASTER, write_dec_files

MASTER_TABLES = files("decaylanguage") / "data"
SIGNAL = """
Alias MyB B0
Alias MyAntiB anti-B0
ChargeConj MyB MyAntiB
Decay MyB
0.3 D- pi+ PHSP;
0.1 D- rho+ SVS;
Enddecay
CDecay MyAntiB
Decay D-
1.0 K+ pi- pi- D_DALITZ;
Enddecay
CDecay D+
End
"""


def simulate_trees(directory, *texts, events):
    tables = write_dec_files(directory, *texts)
    return lcag_tf.true_trees(lcag_tf.simulate_dec(directory / "out.h5", tables=tables, events=events))


def compute_mass_without(tree, pdg_id):
    return kinematics.compute_mass(sum(child.p4 for child in tree.root.children if abs(child.pdg_id) != pdg_id))


def simulate_rho_masses(directory, statements):
    text = f"{statements}\nDecay B+\n1 rho0 K+ SVS;\nEnddecay\n"
    return np.array([compute_mass_without(tree, 321) for tree in simulate_trees(directory, text, events=800)])


def list_final_ids(chain):
    return [pdg_id for child in chain.get("children", []) for pdg_id in list_final_ids(child)] or [chain["pdg_id"]]


@pytest.fixture(scope="module")
def signal_trees(tmp_path_factory):
    return simulate_trees(tmp_path_factory.mktemp("signal"), SIGNAL, events=800)


@pytest.mark.parametrize("decay", ["B0 -> (D- -> K+ pi- pi-) pi+", "anti-B0 -> (D+ -> K- pi+ pi+) pi-"])
def test_modes_follow_their_branching_fractions(signal_trees, decay):
    assert Counter(map(str, signal_trees))[decay] / 800 == pytest.approx(0.375, abs=0.05)


def test_b_mesons_have_the_momentum_of_an_upsilon_decay(signal_trees):
    assert np.median([tree.root.mass for tree in signal_trees]) == pytest.approx(5.2797, abs=0.004)
    assert np.median([np.linalg.norm(tree.root.p4[:3]) for tree in signal_trees]) == pytest.approx(0.326, abs=0.01)


def test_resonance_has_its_mass_and_width(signal_trees):
    masses = [compute_mass_without(tree, 411) for tree in signal_trees if len(tree.root.leaves) == 6]
    assert (np.median(masses), stats.iqr(masses)) == pytest.approx((0.775, 0.14), abs=0.04)


def test_mass_limits_truncate_the_breit_wigner(tmp_path):
    masses = simulate_rho_masses(tmp_path, "Particle rho0 0.8 0.2\nChangeMassMin rho0 0.7\nChangeMassMax rho0 1.2")
    cdf = stats.cauchy(0.8, 0.1).cdf
    assert stats.kstest(cdf(masses), stats.uniform(cdf(0.7), cdf(1.2) - cdf(0.7)).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("limits", "low", "high"), [("ChangeMassMin rho0 1\nChangeMassMax rho0 4", 1, 4), ("Particle rho0 1 0.3", 0.7, 1.3)]
)
def test_flat_lineshape_is_uniform(tmp_path, limits, low, high):
    masses = simulate_rho_masses(tmp_path, f"LSFLAT rho0\n{limits}")
    assert stats.kstest(masses, stats.uniform(low, high - low).cdf).pvalue > 0.001


def test_signal_file_after_a_master_table_gives_both_charges(tmp_path):
    trees = simulate_trees(
        tmp_path, MASTER, "Decay B+sig\n1 K+ mu+ mu- PHSP;\nEnddecay\nCDecay B-sig\nEnd\n", events=40
    )
    assert set(map(str, trees)) == {"B+ -> K+ mu+ mu-", "B- -> K- mu+ mu-"}


def test_low_acceptance_is_logged(tmp_path, caplog):
    simulate_trees(tmp_path, "Decay B0\n0.5 K+ K- K+ K- PHSP;\n0.5 K+ pi- PHSP;\nEnddecay\n", events=50)
    assert "do not have 3 to 16 leaves" in caplog.text


@pytest.mark.parametrize("name", ["DECAY_LHCB.DEC", "DECAY_BELLE2.DEC"])
def test_master_table_gives_200_decays_within_two_minutes(tmp_path, name):
    pytest.importorskip("pythia8mc")

    def get_cpu_seconds():
        times = os.times()
        return times.user + times.system + times.children_user + times.children_system

    start = get_cpu_seconds()
    events = lcag_tf.simulate_dec(tmp_path / "out.h5", tables=MASTER_TABLES / name, events=200)
    assert get_cpu_seconds() - start < 120
    assert len(events) == 200
    assert {tree.root.name for tree in lcag_tf.true_trees(events)} >= {"B+", "B-", "B0", "anti-B0"}


@pytest.fixture(scope="module")
def generic_chains():
    pytest.importorskip("pythia8mc")
    table = DecayTable([MASTER_TABLES / "DECAY_BELLE2.DEC"])
    rng = np.random.default_rng(0)
    return [table.draw_chain("B-", rng) for _ in range(1000)]


def test_generic_decays_conserve_charge(generic_chains):
    assert {species.get_charges(list_final_ids(chain)).sum() for chain in generic_chains} == {-1}


def test_generic_decays_have_the_semileptonic_fraction(generic_chains):
    # Without the PYTHIA modes, which are nearly half of all decays, it would be 0.44.
    has_neutrino = [
        any(-child["pdg_id"] in species.NEUTRINOS for child in chain["children"]) for chain in generic_chains
    ]
    assert np.mean(has_neutrino) == pytest.approx(0.24, abs=0.05)
