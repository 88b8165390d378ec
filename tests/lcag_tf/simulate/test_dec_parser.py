"""The statements of EvtGen's `.dec` files."""

import pytest

from abcnet_tf.core.errors import InputError
from lcag_tf.simulate.dec_definitions import Lineshape, Mode
from lcag_tf.simulate.dec_parser import parse_dec_files
from tests.helpers.dec_files import MASTER, write_dec_files

TWO_MODES = "Decay B0\n0.6 K+ pi- PHSP;\n0.4 pi+ pi- pi0 PHSP;\nEnddecay\n"


def parse_texts(directory, *texts):
    return parse_dec_files(write_dec_files(directory, *texts))


def test_aliases_and_conjugates_carry_over_to_later_files(tmp_path):
    definitions = parse_texts(tmp_path, MASTER, "Decay B+sig\n1.0 K+ mu+ mu- PHSP;\nEnddecay\nCDecay B-sig\nEnd\n")
    assert definitions.get_modes("B-sig") == [Mode(1.0, ("K-", "mu-", "mu+"))]


def test_symbols_and_model_aliases_carry_over_to_later_files(tmp_path):
    master = "Define CODE 23\nModelAlias Strings PYTHIA CODE;\nEnd\n"
    definitions = parse_texts(tmp_path, master, "Decay B0\n1 u anti-d anti-c d Strings;\nEnddecay\n")
    assert definitions.get_modes("B0") == [Mode(1.0, ("u", "anti-d", "anti-c", "d"), pythia_code=23)]


def test_conjugate_decay_reads_the_modes_of_an_earlier_file(tmp_path):
    definitions = parse_texts(tmp_path, TWO_MODES, "CDecay anti-B0\n")
    assert definitions.get_modes("anti-B0") == [Mode(0.6, ("K-", "pi+")), Mode(0.4, ("pi-", "pi+", "pi0"))]


def test_last_decay_block_wins(tmp_path):
    definitions = parse_texts(tmp_path, f"{TWO_MODES}Decay B0\n1 K+ K- PHSP;\nEnddecay\n")
    assert definitions.get_modes("B0") == [Mode(1.0, ("K+", "K-"))]


def test_conjugate_decay_is_not_changed_by_a_later_block(tmp_path):
    definitions = parse_texts(tmp_path, f"{TWO_MODES}CDecay anti-B0\nDecay B0\n1 K+ K- PHSP;\nEnddecay\n")
    assert [mode.fraction for mode in definitions.get_modes("anti-B0")] == [0.6, 0.4]


def test_conjugate_decay_replaces_an_earlier_block(tmp_path):
    definitions = parse_texts(tmp_path, f"Decay anti-B0\n1 K+ K- PHSP;\nEnddecay\n{TWO_MODES}CDecay anti-B0\n")
    assert [mode.fraction for mode in definitions.get_modes("anti-B0")] == [0.6, 0.4]


def test_alias_of_a_self_conjugate_particle_needs_no_charge_conj(tmp_path):
    definitions = parse_texts(tmp_path, "Alias MyPsi J/psi\nDecay B+\n1 MyPsi K+ SVS;\nEnddecay\nCDecay B-\n")
    assert definitions.get_modes("B-") == [Mode(1.0, ("MyPsi", "K-"))]


def test_reading_stops_at_end(tmp_path):
    definitions = parse_texts(
        tmp_path, f"# End of the header\n{TWO_MODES}End\nDecay B0\n1 K+ K- PHSP;\nEnddecay\n$ prose"
    )
    assert len(definitions.get_modes("B0")) == 2


def test_remove_decay_ignores_the_order_of_children_and_leaves_the_source_of_a_copy(tmp_path):
    signal = "Alias MyB B0\nCopyDecay MyB B0\nRemoveDecay MyB\npi0 pi- pi+;\nEnddecay\n"
    definitions = parse_texts(tmp_path, TWO_MODES, signal)
    assert definitions.get_modes("MyB") == [Mode(0.6, ("K+", "pi-"))]
    assert len(definitions.get_modes("B0")) == 2


def test_alias_does_not_inherit_decays(tmp_path):
    assert parse_texts(tmp_path, f"{TWO_MODES}Alias MyB B0\n").get_modes("MyB") == []


def test_lineshape_of_an_alias_is_that_of_its_particle(tmp_path):
    text = "Alias MyRho rho0\nLSFLAT MyRho\nParticle MyRho 0.8 0.1\nChangeMassMin MyRho 0.5\nChangeMassMax rho0 1.1\n"
    assert parse_texts(tmp_path, text).get_lineshape("rho0") == Lineshape(0.8, 0.1, 0.5, 1.1, is_flat=True)


@pytest.mark.parametrize(
    "mode",
    [
        "1 K+ pi-\n  PHSP;",
        "1.\n K+ # a comment; with a semicolon\n pi- SVV_HELAMP 1.0 0.0\n 1.0 0.0\n;",
        "1e0 K+ pi- PHOTOS VERBOSE SUMMARY PHSP ;;",
        "1 K+ pi- FSR PHSP;",
        "1 K+ pi- NEWMODEL;",
        "1 K+ pi- NewModel 1.0 -2;",
        "1 K+ pi- FSR NewModel option;",
        "1 K+ pi- NEW_MODEL K*0 option 2;",
        "1 K+ pi- PTO3P MAXPDF 0.1\n AMPLITUDE RESONANCE BC K*+ POLAR_RAD 1.0 0.0;",
    ],
)
def test_spellings_of_a_mode(tmp_path, mode):
    assert parse_texts(tmp_path, f"Decay B0\n{mode}\nEnddecay\n").get_modes("B0") == [Mode(1.0, ("K+", "pi-"))]


def test_statements_about_dynamics_are_skipped(tmp_path):
    statements = (
        "yesFSR\nnoFSR\nnormalFSR\nyesPhotos noPhotos normalPhotos\nLSNONRELBW rho0\nLSMANYDELTAFUNC rho0\n"
        "IncludeBirthFactor rho0 no\nIncludeDecayFactor rho0 yes\nBlattWeisskopf rho0 3.0\nBlattWeisskopfBirth rho0 1\n"
        "SetLineshapePW D_1+ D*+ pi0 2\nJetSetPar MSTJ(26)=0\nPythiaBothParam ParticleDecays:mixB = off\n"
    )
    assert len(parse_texts(tmp_path, statements + TWO_MODES).get_modes("B0")) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Signal\n\nDecay B0sig\n1 K+ pi- PHSP;\nEnddecay\n", "line 3: 'B0sig' is neither a particle nor a defined"),
        ("Decay B0\n1 MyD- pi+ PHSP;\nEnddecay\n", "line 2: 'MyD-' is neither"),
        ("Decay B0\n1 K+ pi- MYPSI\nPHSP;\nEnddecay\n", "line 2: 'MYPSI' is neither"),
        ("Decay B0\n1 K+ pi- MyPsi NEWMODEL;\nEnddecay\n", "line 2: 'MyPsi' is neither"),
        ("Decay MyB\n1 K+ pi- PHSP;\nEnddecay\nAlias MyB B0\n", "line 1: 'MyB' is neither"),
        ("Alias MyB B\n", "line 1: 'B' is neither"),
        ("CDecay anti-B0sig\n", "line 1: 'anti-B0sig' is neither"),
        ("ChangeMassMin MyRho 0.5\n", "line 1: 'MyRho' is neither"),
        ("Alias MyB B0\nAlias MyB B+\n", "line 2: 'MyB' already stands for B0"),
        ("Alias MyB B0\nChargeConj MyB B-\n", "line 2: 'MyB' and 'B-' are not antiparticles"),
        (
            "Alias MyD D-\nDecay B0\n1 MyD pi+ PHSP;\nEnddecay\nCDecay anti-B0\n",
            "line 5: cannot conjugate the alias 'MyD'",
        ),
        (f"CDecay anti-B0\n{TWO_MODES}", "line 1: CDecay needs the decays of 'B0'"),
        (f"{TWO_MODES}RemoveDecay B0\nK+ K-;\nEnddecay\n", r"line 6: cannot remove B0 -> K\+ K-"),
        ("Decay B0\n0.5 K+ K- PHSP\n0.5 K+ pi- PHSP;\nEnddecay\n", "line 2: the mode lacks its closing semicolon"),
        ("Decay B0\n0.5 K+ K- NEW 1\n0.5 K+ pi- NEW 1;\nEnddecay\n", "line 2: the mode lacks its closing semicolon"),
        ("Decay B0\n1 K+ K- PHSP\nEnddecay\n", "line 2: the mode lacks its closing semicolon"),
        ("Decay B0\n1 K+ pi+ PHSP;\nEnddecay\n", r"line 2: B0 -> K\+ pi\+ does not conserve charge"),
        ("Decay B0\n1 K+ K-;\nEnddecay\n", "line 2: the mode lacks a decay model"),
        ("Decay B0\nK+ K- PHSP;\nEnddecay\n", "line 2: a branching fraction must be a number"),
        ("Decay B0\n-1 K+ K- PHSP;\nEnddecay\n", "line 2: a branching fraction must be a number"),
        ("Decay B0\n1 K+ K- PHSP;\nDecay D0\n", "line 1: the Decay block lacks its Enddecay"),
        ("Decay B0\n1 K+ K- PHSP;\nEnd\n", "line 1: the Decay statement is incomplete"),
        ("Particle B0 1e400 0\n", "line 1: the mass of B0 must be a number"),
        ("decay B0\n", "line 1: unknown statement 'decay'; did you mean 'Decay'"),
    ],
)
def test_invalid_statement_is_reported_with_its_file_and_line(tmp_path, text, message):
    with pytest.raises(InputError, match=f"0.dec: {message}"):
        parse_texts(tmp_path, text, TWO_MODES)
