"""The roots and the usable modes of a decay table."""

import numpy as np
import pytest

from abcnet_tf.core.errors import InputError
from lcag_tf.simulate.decay_table import DecayTable
from tests.helpers.dec_files import MASTER, write_dec_files


def draw_child_ids(table, root):
    return [child["pdg_id"] for child in table.draw_chain(root, np.random.default_rng(0))["children"]]


def test_later_file_replaces_only_the_decays_that_it_defines(tmp_path):
    table = DecayTable(write_dec_files(tmp_path, MASTER, "Decay B-\n1.0 K+ K- pi- PHSP;\nEnddecay\n"), ["B+"])
    assert {root: draw_child_ids(table, root) for root in table.roots} == {
        "B+": [321, 211, -211],
        "B-": [321, -321, -211],
    }


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        ("Decay B+sig\n1 K+ mu+ mu- PHSP;\nEnddecay\nCDecay B-sig\n", ["B+sig", "B-sig"]),
        ("Decay B+sig\n1 K+ mu+ mu- PHSP;\nEnddecay\n", ["B+sig"]),
        ("Decay B+\n1 K+ mu+ mu- PHSP;\nEnddecay\n", ["B+"]),
        ("ChangeMassMin rho0 0.5\n", ["B+", "B-"]),
    ],
)
def test_default_roots_after_a_master_table(tmp_path, signal, expected):
    assert DecayTable(write_dec_files(tmp_path, MASTER, signal)).roots == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Bd2DstDst", ["B0sig", "anti-B0sig"]),
        ("Bd2DmTauNu_Dm23PiPi0_Tau2MuNu", ["B0sig", "anti-B0sig"]),
        ("example_Dst", ["D*+"]),
    ],
)
def test_default_roots_of_the_sample_signal_files(samples, name, expected):
    assert DecayTable([samples / f"trees/test_{name}.dec"]).roots == expected


def test_unreachable_parton_mode_does_not_start_pythia(tmp_path, monkeypatch):
    monkeypatch.delattr("subprocess.run")
    text = "Decay B0\n1 K+ pi- pi+ pi- PHSP;\nEnddecay\nDecay Xi_bc0\n1 mu- anti-nu_mu c c d PYTHIA 23;\nEnddecay\n"
    assert DecayTable(write_dec_files(tmp_path, text)).roots == ["B0"]


def test_light_hadron_that_a_file_leaves_stable_decays_by_the_built_in_modes(tmp_path):
    text = "Alias MyRho rho0\nDecay B+\n1 MyRho K+ SVS;\nEnddecay\nDecay MyRho\nEnddecay\n"
    rho, _ = DecayTable(write_dec_files(tmp_path, text)).draw_chain("B+", np.random.default_rng(0))["children"]
    assert [child["pdg_id"] for child in rho["children"]] == [211, -211]


def test_closed_mode_is_omitted_and_logged(tmp_path, caplog):
    table = DecayTable(write_dec_files(tmp_path, "Decay B0\n0.1 K+ pi- PHSP;\n0.3 B+ pi- PHSP;\nEnddecay\n"))
    assert draw_child_ids(table, "B0") == [321, -211]
    assert "Omitted 1 decay modes: 75.0% of B0" in caplog.text


@pytest.mark.parametrize(
    ("text", "roots", "message"),
    [
        ("# Nothing.\nDefine x 1\n", [], "0.dec: has no Decay block"),
        ("Decay B0\n1 D- pi+ PHSP;\nEnddecay\n", [], "no usable decay of B0. No Decay block defines D-"),
        ("Decay B0\n0.3 D- pi+ PHSP;\n0.7 K+ pi- PHSP;\nEnddecay\n", [], "cannot simulate 30.0% of the decays of B0"),
        ("Decay B0\n1 B0 gamma PHSP;\nEnddecay\n", [], "no usable decay of B0"),
        ("Decay B0\n1 Xsd gamma PHSP;\nEnddecay\n", [], "The PDG has no mass for Xsd"),
        ("ChangeMassMin rho0 5\nDecay B+\n1 rho0 K+ SVS;\nEnddecay\n", [], "must be kinematically open"),
        (MASTER, ["B_s0"], "has no decays of 'B_s0'"),
    ],
)
def test_unusable_table_is_rejected(tmp_path, text, roots, message):
    with pytest.raises(InputError, match=message):
        DecayTable(write_dec_files(tmp_path, text), roots)


def test_chain_size_is_bounded(tmp_path):
    names = ["Upsilon", "J/psi", "phi", "omega", "eta", "gamma"]
    text = "".join(
        f"Particle {name} {11 ** (5 - index)} 0\nDecay {name}\n1 {f'{names[index + 1]} ' * 10} PHSP;\nEnddecay\n"
        for index, name in enumerate(names[:-1])
    )
    with pytest.raises(InputError, match="more than 1,000 particles"):
        draw_child_ids(DecayTable(write_dec_files(tmp_path, text)), "Upsilon")


def test_antiparticle_without_a_usable_mode_is_an_error(tmp_path):
    text = "Decay anti-D0\n1 K+ pi- PHSP;\nEnddecay\nDecay B+\n1 anti-D0 pi+ PHSP;\nEnddecay\nCDecay B-\n"
    with pytest.raises(InputError, match=r"no usable decay of B-\. No Decay block defines D0"):
        DecayTable(write_dec_files(tmp_path, text))
