import sys
from itertools import islice

import numpy as np
import pytest

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.event_files import read_events
from abcnet_tf.core.kinematics import compute_mass, compute_pt
from abcnet_tf.simulate import quark_gluon
from abcnet_tf.simulate.pythia import start_pythia


@pytest.fixture(scope="module")
def pythia_installed():
    pytest.importorskip("pythia8mc")


@pytest.fixture(scope="module")
def simulated_jets(pythia_installed, tmp_path_factory):
    return quark_gluon.simulate_quark_gluon(tmp_path_factory.mktemp("jets") / "jets.h5", events=400, seed=11, workers=1)


def test_classes_are_balanced(simulated_jets):
    assert simulated_jets.per_event["label"].sum() == 200


def test_jets_are_in_the_pt_range(simulated_jets):
    jet_pt = compute_pt(simulated_jets.sum_per_event(simulated_jets.particles["p4"]))
    assert 499.9 < jet_pt.min() < jet_pt.max() < 550.1


def test_jets_have_no_neutrinos(simulated_jets):
    assert not np.isin(np.abs(simulated_jets.particles["pdg_id"]), [12, 14, 16]).any()


@pytest.mark.parametrize(
    ("observable", "label", "expected", "expected_error"),
    [("multiplicity", 1, 33.8, 0.4), ("multiplicity", 0, 53.4, 0.5), ("mass", 1, 32.5, 0.6), ("mass", 0, 46.2, 0.7)],
)
def test_mean_matches_2000_energyflow_jets(simulated_jets, observable, label, expected, expected_error):
    jets = simulated_jets[simulated_jets.per_event["label"] == label]
    values = compute_mass(jets.sum_per_event(jets.particles["p4"])) if observable == "mass" else jets.counts
    error = np.hypot(expected_error, values.std() / np.sqrt(len(values)))
    assert values.mean() == pytest.approx(expected, abs=3 * error)


def test_jets_depend_on_the_seed_and_not_on_the_worker_count(pythia_installed, tmp_path):
    def simulate_momenta(seed, workers):
        path = tmp_path / f"{seed}-{workers}.h5"
        quark_gluon.simulate_quark_gluon(path, events=5, seed=seed, workers=workers)
        return read_events(path, kind="jets").particles["p4"]

    reference = simulate_momenta(seed=0, workers=1)
    assert np.array_equal(simulate_momenta(seed=0, workers=2), reference)
    assert not np.array_equal(simulate_momenta(seed=1, workers=1), reference)


def test_simulation_writes_nothing_to_stdout(pythia_installed, tmp_path, capfd):
    quark_gluon.simulate_quark_gluon(tmp_path / "jets.h5", events=2, seed=0, workers=1)
    assert capfd.readouterr().out == ""


def test_shower_veto_rejects_most_events_but_few_accepted_jets(pythia_installed):
    veto = quark_gluon.make_shower_veto((500, 550))
    decisions = []

    def record_decision(event):
        decisions.append(veto(event))
        return False

    rng = np.random.default_rng(0)
    jets = quark_gluon.generate_leading_jets(quark_gluon.PROCESSES[0], rng, (500, 550), record_decision)
    assert sum(decisions[-1] for _ in islice(jets, 80)) <= 1
    assert np.mean(decisions) > 0.7


def test_jet_finder_matches_the_fastjet_package(pythia_installed):
    fastjet = pytest.importorskip("fastjet")
    pythia = start_pythia((*quark_gluon.make_commands((500, 550)), quark_gluon.PROCESSES[0]), np.random.default_rng(0))
    finder = quark_gluon.make_jet_finder(0.4, 100.0)
    for _ in range(10):
        assert pythia.next()
        final = (pythia.event[index] for index in range(pythia.event.size()) if pythia.event[index].isFinal())
        visible = [fastjet.PseudoJet(p.px(), p.py(), p.pz(), p.e()) for p in final if p.idAbs() not in (12, 14, 16)]
        sequence = fastjet.ClusterSequence(visible, fastjet.JetDefinition(fastjet.antikt_algorithm, 0.4))
        leading = fastjet.sorted_by_pt(sequence.inclusive_jets(100.0))[0]
        finder.analyze(pythia.event)
        assert finder.pT(0) == pytest.approx(leading.pt())
        assert len(finder.constituents(0)) == len(leading.constituents())


def test_missing_pythia_error_names_the_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pythia8mc", None)
    with pytest.raises(InputError, match=r"pip install .*pythia8mc"):
        quark_gluon.simulate_quark_gluon(tmp_path / "jets.h5", events=1, seed=0)
    assert list(tmp_path.iterdir()) == []
