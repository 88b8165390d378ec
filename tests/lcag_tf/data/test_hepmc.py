import gzip

import numpy as np
import pyhepmc
import pytest

import lcag_tf
from abcnet_tf.core.errors import InputError

#: Decays as [id, energy in GeV, child, ...], all massless and along z. The kaon and the K_L interact.
OSCILLATING = [511, 5, [-511, 5, [411, 3, [-321, 1, [2212, 2]], [211, 1], [211, 0.04], [130, 1, [211, 1]]], [-211, 2]]]
INTERACTING = [521, 5, [310, 1, [211, 0.5], [2212, 1.4]], [111, 1], [211, 2], [22, 1]]
ONE_LEAF = [521, 5, [-13, 2], [14, 3]]
#: B0 -> pi+ pi- gamma, with physical masses.
HEPMC3 = """HepMC::Asciiv3-START_EVENT_LISTING
E 0 1 4
U GEV MM

P 1 0 511 0 0 0 5.2797 5.2797 2
V -1 0 [1]
P 2 -1 211 1.5 0 0 1.5065 0.13957 1
P 3 -1 22 -0.9 1.2 0 1.5 0 1
P 4 -1 -211 -0.6 -1.2 0 1.3489 0.13957 1
HepMC::Asciiv3-END_EVENT_LISTING
"""
HEPMC2_IN_MEV = """HepMC::IO_GenEvent-START_EVENT_LISTING
E 0 0 0 0 0 0 0 1 1 0 0 0
U MEV MM
V -1 0 0 0 0 0 1 2 0
P 1 511 0 0 0 5279.7 5279.7 2 0 0 -1 0
P 2 211 0 0 2636.16 2639.85 139.57 1 0 0 0 0
P 3 -211 0 0 -2636.16 2639.85 139.57 1 0 0 0 0
HepMC::IO_GenEvent-END_EVENT_LISTING
"""
both_formats = pytest.mark.parametrize("file_format", ["hepmc2", "hepmc3"])


def make_event(*decays, in_mev=False, weights=()):
    event = pyhepmc.GenEvent(pyhepmc.Units.MEV if in_mev else pyhepmc.Units.GEV, pyhepmc.Units.MM)
    event.weights = list(weights)
    scale = 1000 if in_mev else 1

    def add_particle(pdg_id, energy, *children):
        particle = pyhepmc.GenParticle((0, 0, energy * scale, energy * scale), pdg_id, 2 if children else 1)
        if children:
            vertex = pyhepmc.GenVertex()
            vertex.add_particle_in(particle)
            event.add_vertex(vertex)
            for child in children:
                vertex.add_particle_out(add_particle(*child))
        return particle

    if decays:
        add_particle(2212, 100, *decays)
    return event


def write_hepmc(path, events, file_format="hepmc3"):
    with pyhepmc.open(path, "w", format=file_format) as writer:
        for event in events:
            writer.write(event)
    return path


def load_text(directory, text):
    (directory / "events.hepmc").write_text(text)
    return lcag_tf.load(directory / "events.hepmc")


@pytest.fixture(params=[("hepmc2", "decays.hepmc.gz"), ("hepmc3", "decays.txt")])
def mixed_file(request, tmp_path):
    file_format, name = request.param
    events = [
        make_event(OSCILLATING, in_mev=True),
        make_event(),
        make_event(ONE_LEAF, INTERACTING),
        make_event([211, 1]),
    ]
    return write_hepmc(tmp_path / name, events, file_format)


def test_oscillations_and_interactions_are_removed(mixed_file):
    assert list(map(str, lcag_tf.true_trees(mixed_file))) == ["anti-B0 -> (D+ -> K- pi+) pi-", "B+ -> pi+ gamma"]


def test_momenta_are_converted_to_gev(mixed_file):
    np.testing.assert_allclose([tree.root.p4[3] for tree in lcag_tf.true_trees(mixed_file)], [4, 3])


def test_event_index_counts_empty_events(mixed_file):
    assert lcag_tf.load(mixed_file).per_event["event_index"].tolist() == [0, 2]


def test_skipped_events_and_particles_are_logged(mixed_file, caplog):
    lcag_tf.load(mixed_file)
    for text in ("2 trees of B0 or B+ in 4 events; 2 events have no", "1 were skipped", "1 particles in", "1 K_S or"):
        assert text in caplog.text


def test_another_root(mixed_file):
    assert list(map(str, lcag_tf.true_trees(mixed_file, reading=lcag_tf.Reading(roots=("D-",))))) == ["D+ -> K- pi+"]


@pytest.mark.parametrize(("root", "message"), [("B", "neither a PDG id nor"), ("pi+", r"the detector, not pi\+")])
def test_invalid_root_is_rejected(tmp_path, root, message):
    path = write_hepmc(tmp_path / "a.hepmc", [make_event(OSCILLATING)])
    with pytest.raises(InputError, match=message):
        lcag_tf.load(path, reading=lcag_tf.Reading(roots=(root,)))


@both_formats
def test_damaged_event_is_reported_with_its_line(tmp_path, file_format):
    path = write_hepmc(tmp_path / "damaged.hepmc", [make_event(OSCILLATING)] * 3, file_format)
    content = path.read_bytes()
    lines = content.splitlines(keepends=True)
    _, second, third = (index for index, line in enumerate(lines) if line.startswith(b"E "))
    for damaged, message in (
        (b"".join(lines[: third - 1] + lines[third:]), f"line {second + 1}: the event .* is damaged"),
        (b"".join(lines[: third + 5]), f"line {third + 1}: the event .* is damaged"),
        (b"".join(lines[:third])[:-9], "is truncated"),
        (gzip.compress(content * 40)[:-30], "cannot be read beyond line"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=f"damaged.hepmc: {message}"):
            lcag_tf.load(path)


def test_missing_end_marker_is_logged(tmp_path, caplog):
    assert len(load_text(tmp_path, HEPMC3 + HEPMC3.removesuffix("HepMC::Asciiv3-END_EVENT_LISTING\n"))) == 2
    assert "may be truncated" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEPMC3.replace("P 4 -1", "P 4 9"), "line 9: the parent particle 9 does not exist"),
        (HEPMC3.replace("P 3 -1", "P 3 -2"), "line 8: the parent vertex -2 does not exist"),
        (HEPMC3.replace("[1]", "[1,7]"), "line 6: the incoming particle 7 does not exist"),
        (HEPMC3 + HEPMC3.replace("P 4 -1", "P 4 5"), "line 19: the parent particle 5 does not exist"),
        (HEPMC3.replace("P 4 -1", "P 4 4"), "line 9: particle 4 is its own parent"),
        (HEPMC2_IN_MEV.replace("0 0 -1 0", "0 0 -3 0"), "line 5: the end vertex -3 does not exist"),
    ],
)
def test_invalid_reference_is_reported_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=f"events.hepmc: {message}"):
        load_text(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEPMC3.replace("GEV", "MEV"), "line 2: .* unit MeV, but .* are in GeV"),
        (HEPMC3 + HEPMC3.replace("GEV", "MEV"), "line 12: .* unit MeV, but .* are in GeV"),
        (HEPMC2_IN_MEV.replace("MEV", "GEV"), "line 2: .* unit GeV, but .* are in MeV"),
        (HEPMC2_IN_MEV.replace("U MEV MM\n", ""), "line 2: .* unit GeV, but .* are in MeV"),
    ],
)
def test_unit_that_contradicts_the_masses_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, text)


def test_unit_that_matches_the_masses_is_accepted(tmp_path):
    (tree,) = lcag_tf.true_trees(load_text(tmp_path, HEPMC2_IN_MEV))
    assert tree.root.mass == pytest.approx(5.2797)


@both_formats
def test_each_tree_has_the_first_weight_of_its_event(tmp_path, file_format):
    events = [
        make_event(OSCILLATING, INTERACTING, weights=[-0.5, 7]),
        make_event(ONE_LEAF, weights=[3, 7]),
        make_event(OSCILLATING, weights=[2, 7]),
    ]
    path = write_hepmc(tmp_path / "a.hepmc", events, file_format)
    assert lcag_tf.load(path).per_event["weight"].tolist() == [-0.5, -0.5, 2]


def test_unit_weights_add_no_column(tmp_path):
    assert "weight" not in load_text(tmp_path, HEPMC3.replace("MM\n", "MM\nW 1\n"))


def test_nested_files_with_upper_case_and_numeric_suffixes(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "a.HEPMC").write_text(HEPMC3)
    (tmp_path / "inner/b.hepmc.GZ.1").write_bytes(gzip.compress(HEPMC2_IN_MEV.encode()))
    assert lcag_tf.load(tmp_path).counts.tolist() == [3, 2]


def test_sample_with_one_event(samples):
    first, second = lcag_tf.true_trees(samples / "trees/pyhepmc_last_event_issue.hepmc")
    assert (first.root.name, len(first.root.leaves), first.root.mass) == ("B+", 13, pytest.approx(5.279, abs=1e-3))
    assert str(second) == "anti-B0 -> (pi0 -> gamma gamma) pi- e+"


def test_sample_of_proton_collisions(samples):
    masses = [tree.root.mass for tree in lcag_tf.true_trees(samples / "trees/dd4hep_g4pythia.hepmc")]
    assert masses == pytest.approx([5.279, 5.279], abs=1e-3)


def test_sample_without_roots_is_rejected(samples):
    with pytest.raises(InputError, match=r"has no tree to read: 0 trees of B0 or B\+ in 10 events"):
        lcag_tf.load(samples / "trees/hepmc3_inputReaderFactory5.hepmc")


def test_descendants_of_an_upsilon_are_boosted_to_its_frame(tmp_path):
    event = make_event([300553, 10, [511, 5, [211, 2], [-211, 1]]], [511, 5, [211, 2], [-211, 1]])
    next(particle for particle in event.particles if particle.pid == 300553).momentum = (0, 0, 6, 10)
    trees = lcag_tf.true_trees(write_hepmc(tmp_path / "lab.hepmc", [event]))
    # At β = 0.6, the Doppler factor along the beam is 1/2.
    assert sorted(tree.root.p4[3] for tree in trees) == pytest.approx([1.5, 3])


def test_particle_that_is_its_own_ancestor_is_an_error(tmp_path):
    cycle = "V -2 0 [6]\nP 5 -2 421 0 0 0 1.865 1.865 2\nP 6 5 423 0 0 0 2.007 2.007 2\nHepMC::Asciiv3-END"
    text = HEPMC3.replace("E 0 1 4", "E 0 3 6").replace("HepMC::Asciiv3-END", cycle)
    with pytest.raises(InputError, match="line 2: the event that starts here has a D0 that is its own ancestor"):
        load_text(tmp_path, text)
